"""Readers of table files, dataset splitting, duplicate detection and downloads."""
