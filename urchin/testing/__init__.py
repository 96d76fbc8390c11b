"""The properties that hold the two modes together, ready to run on a neuron or a synapse of your own.

It needs Hypothesis, from the `testing` extra.
"""

from urchin.testing.cases import SHAPES, Case, Shape, Subject, shapes_up_to
from urchin.testing.suite import PROPERTIES, check, check_cases_are_lively, check_neuron

__all__ = [
    "PROPERTIES",
    "SHAPES",
    "Case",
    "Shape",
    "Subject",
    "check",
    "check_cases_are_lively",
    "check_neuron",
    "shapes_up_to",
]
