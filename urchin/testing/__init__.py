"""Hypothesis strategies and properties for any neuron."""
