"""Parses bench.toml, and resolves its names to adapters with validated settings."""
