"""Renders the typed results of `bench.commands` as text."""
