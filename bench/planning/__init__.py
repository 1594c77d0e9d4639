"""Expands a config into runs, each with its inputs and identity. No model is loaded here."""
