"""Image corpora for pre-training."""
