"""Exact and sampled cross-entropy, and regularisers."""
