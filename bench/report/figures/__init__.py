"""Figures: their data, and drawing it with Matplotlib."""
