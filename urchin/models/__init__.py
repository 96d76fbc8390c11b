"""Models behind one contract: (state, inputs, masks) to (state, features, info), plus a head."""

from urchin.models.blocks import BlockConfig, BlocksConfig, FeedForwardConfig, HebbianConfig, RegionBlockConfig
from urchin.models.contract import Info, LanguageModel, ModelConfig, count_parameters
from urchin.models.counts import Counts, count
from urchin.models.events import EventsConfig
from urchin.models.factored_head import ClassesHeadConfig, FactoredHeadConfig
from urchin.models.flagship import FlagshipConfig
from urchin.models.gru import GRUConfig
from urchin.models.heads import DenseHead, Head, HeadConfig
from urchin.models.recall import RecallConfig
from urchin.models.relays import RelayConfig, TokenTableConfig
from urchin.models.roles import parameter_roles
from urchin.models.spikegpt import RWKVConfig, SpikeGPTConfig, TransformerConfig
from urchin.models.stack import Block, Context
from urchin.models.sublayers import Linear, Norm, with_precision
from urchin.models.urchin import Urchin, UrchinConfig

__all__ = [
    "Block",
    "BlockConfig",
    "BlocksConfig",
    "ClassesHeadConfig",
    "Context",
    "Counts",
    "DenseHead",
    "EventsConfig",
    "FactoredHeadConfig",
    "FeedForwardConfig",
    "FlagshipConfig",
    "GRUConfig",
    "Head",
    "HeadConfig",
    "HebbianConfig",
    "Info",
    "LanguageModel",
    "Linear",
    "ModelConfig",
    "Norm",
    "RWKVConfig",
    "RecallConfig",
    "RegionBlockConfig",
    "RelayConfig",
    "SpikeGPTConfig",
    "TokenTableConfig",
    "TransformerConfig",
    "Urchin",
    "UrchinConfig",
    "count",
    "count_parameters",
    "parameter_roles",
    "with_precision",
]
