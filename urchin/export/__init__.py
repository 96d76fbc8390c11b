"""Hugging Face folders and StableHLO."""
