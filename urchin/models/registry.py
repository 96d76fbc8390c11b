"""Every architecture that a run folder can hold. Each configuration's tag is its stored `kind`."""

from urchin.models.urchin import UrchinConfig

LanguageModelConfig = UrchinConfig
"""Each has `vocab_size` and `build(key, log_unigram=None)`."""

ModelConfig = LanguageModelConfig
"""Each has `build(key)`."""
