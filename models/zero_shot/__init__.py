"""Pre-trained classifiers that use none of a task's training data."""
