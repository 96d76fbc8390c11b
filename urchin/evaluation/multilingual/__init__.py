"""The Multilingual track's suite: zero-shot ranking, fine-tuning, part-of-speech tagging and reading times."""
