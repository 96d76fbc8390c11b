"""Models behind one contract: (state, inputs, masks) to (state, features, info), plus a head."""

from urchin.models.contract import Info, LanguageModel, ModelConfig, count_parameters
from urchin.models.counts import Counts, count
from urchin.models.flagship import FlagshipConfig
from urchin.models.gru import GRUConfig
from urchin.models.heads import DenseHead, Head
from urchin.models.roles import parameter_roles
from urchin.models.spikegpt import RWKVConfig, SpikeGPTConfig, TransformerConfig
from urchin.models.sublayers import with_precision
from urchin.models.urchin import Urchin, UrchinConfig

__all__ = [
    "Counts",
    "DenseHead",
    "FlagshipConfig",
    "GRUConfig",
    "Head",
    "Info",
    "LanguageModel",
    "ModelConfig",
    "RWKVConfig",
    "SpikeGPTConfig",
    "TransformerConfig",
    "Urchin",
    "UrchinConfig",
    "count",
    "count_parameters",
    "parameter_roles",
    "with_precision",
]
