"""Prompt construction and answer parsing, shared by all LLM back ends."""
