"""Scoring and generation over token ids."""
