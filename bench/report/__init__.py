"""Builds tables from run records, and renders them as text. It reads neither the config nor task data."""
