"""The train state, optimisers, objectives and the loop."""

from urchin.training.devices import Placement
from urchin.training.loop import Callback, Fitted, fit
from urchin.training.objectives import ObjectiveConfig
from urchin.training.optimisers import OptimiserConfig
from urchin.training.step import Outcome, TrainState, make_step

__all__ = [
    "Callback",
    "Fitted",
    "ObjectiveConfig",
    "OptimiserConfig",
    "Outcome",
    "Placement",
    "TrainState",
    "fit",
    "make_step",
]
