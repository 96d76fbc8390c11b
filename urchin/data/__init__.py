"""Corpora, tokenizers, batches and tables."""
