"""The backend for checkpoints that run in this process."""
