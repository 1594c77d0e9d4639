"""Checkpoint loading, tokenization, batching and precision, shared by all model families."""
