"""Whether a model can be rebuilt from its config and its weights, which is all that a folder stores."""

import dataclasses
from pathlib import Path

import equinox as eqx
import jax

from urchin.errors import UrchinError
from urchin.evaluation.cache import model_digest
from urchin.models import ModelConfig
from urchin.runs.text_model import TextModel
from urchin.runs.weights import named_arrays, with_arrays


def faithful_config(lm: TextModel) -> ModelConfig | None:
    """`lm.config`, unless more than the weights was changed since, as a lesion or another neuron does."""
    if lm.config is None:
        return None
    try:
        rebuilt = with_arrays(eqx.filter_eval_shape(lm.config.build, jax.random.key(0)), named_arrays(lm.model), Path())
    except UrchinError:
        return None
    return lm.config if model_digest(dataclasses.replace(lm, model=rebuilt)) == model_digest(lm) else None
