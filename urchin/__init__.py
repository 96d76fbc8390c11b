"""Spiking language models in pure functional JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from urchin.errors import UrchinError

if TYPE_CHECKING:
    from urchin.data.corpus import open_corpus
    from urchin.dynamics import Neuron, Parallel, Region, RegionConfig, Serial, Synapse, spike
    from urchin.experiments.language import train_language_model
    from urchin.experiments.presets import PRESETS, TrainConfig
    from urchin.models import LanguageModel, UrchinConfig
    from urchin.runs.loading import load
    from urchin.runs.text_model import TextModel

# Each name is imported when it is first used, so that `urchin --help` need not wait for JAX.
_HOMES = {
    "data.corpus": ("open_corpus",),
    "dynamics": ("Neuron", "Parallel", "Region", "RegionConfig", "Serial", "Synapse", "spike"),
    "experiments.language": ("train_language_model",),
    "experiments.presets": ("PRESETS", "TrainConfig"),
    "models": ("LanguageModel", "UrchinConfig"),
    "runs.loading": ("load",),
    "runs.text_model": ("TextModel",),
}

__all__ = [
    "PRESETS",
    "LanguageModel",
    "Neuron",
    "Parallel",
    "Region",
    "RegionConfig",
    "Serial",
    "Synapse",
    "TextModel",
    "TrainConfig",
    "UrchinConfig",
    "UrchinError",
    "load",
    "open_corpus",
    "spike",
    "train_language_model",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"urchin.{home}"), name)
    raise AttributeError(f"module 'urchin' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
