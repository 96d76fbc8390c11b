"""Models behind one contract: (state, inputs, masks) to (state, features, info), plus a head."""

from urchin.models.contract import Info, LanguageModel, count_parameters
from urchin.models.heads import DenseHead, Head
from urchin.models.registry import LanguageModelConfig, ModelConfig
from urchin.models.urchin import Urchin, UrchinConfig

__all__ = [
    "DenseHead",
    "Head",
    "Info",
    "LanguageModel",
    "LanguageModelConfig",
    "ModelConfig",
    "Urchin",
    "UrchinConfig",
    "count_parameters",
]
