"""Executes planned runs: fitting, timed inference, reuse, and dispatch to other processes."""
