"""Spiking language models in pure functional JAX."""
