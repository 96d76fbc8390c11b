"""Every architecture that a run folder can hold. Each configuration's tag is its stored `kind`."""

from urchin.models.flagship import FlagshipConfig
from urchin.models.gru import GRUConfig
from urchin.models.spikegpt import RWKVConfig, SpikeGPTConfig, TransformerConfig
from urchin.models.urchin import UrchinConfig

LanguageModelConfig = UrchinConfig | FlagshipConfig | SpikeGPTConfig | RWKVConfig | TransformerConfig | GRUConfig
"""Each has `vocab_size` and `build(key, log_unigram=None)`."""
