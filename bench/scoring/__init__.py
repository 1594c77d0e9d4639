"""Metrics and statistics. These are pure functions, which read no file and no run record."""
