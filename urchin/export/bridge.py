"""The JAX side of an exported model: its functions and their gradients, on lists of NumPy arrays.

Exported folders call this module by name, so a change to its interface needs a new export format.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from urchin.config import convert
from urchin.models import LanguageModel, ModelConfig
from urchin.runs.exported import checkpoint_folder
from urchin.runs.weights import named_arrays, with_arrays


class Function:
    """A compiled function from several arrays to one."""

    def __init__(self, function: Callable[..., Array]) -> None:
        def pull_back(arrays: list[Array], cotangent: Array) -> list[Array | None]:
            return eqx.filter_vjp(lambda given: function(*given), arrays)[1](cotangent)[0]

        self._forward, self._backward = jax.jit(function), jax.jit(pull_back)

    def forward(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """The result."""
        return np.array(self._forward(*arrays))

    def backward(self, arrays: Sequence[np.ndarray], cotangent: np.ndarray) -> list[np.ndarray | None]:
        """The gradient for each floating-point array. The forward pass is computed again."""
        return jax.tree.map(np.array, self._backward(list(arrays), cotangent))


class Bridge:
    """One architecture. Its functions take their inputs first, and then the weights in the order of `names`.

    Attributes:
        features: (tokens [batch, time], valid [batch, time]) to features [batch, time, width], in the serial mode.
        training_features: The same with dropout, from a seed that comes first.
        logits: (features [rows, width]) to logits [rows, vocabulary].
    """

    def __init__(self, config: ModelConfig) -> None:
        self._config, self._like = config, eqx.filter_eval_shape(config.build, jax.random.key(0))
        self.names = list(named_arrays(self._like))
        self.features = Function(functools.partial(self._features, None))
        self.training_features = Function(self._features)
        self.logits = Function(lambda features, *weights: self._model(weights).head(features))

    def new_weights(self, seed: int) -> dict[str, np.ndarray]:
        """An untrained model's arrays."""
        model = eqx.filter_jit(self._config.build)(jax.random.key(seed))
        return {name: np.array(array) for name, array in named_arrays(model).items()}

    def _model(self, weights: Sequence[Array]) -> LanguageModel:
        return with_arrays(self._like, dict(zip(self.names, weights, strict=True)), Path("The PyTorch module"))

    def _features(self, seed: Array | None, tokens: Array, valid: Array, *weights: Array) -> Array:
        model = self._model(weights)
        keys = None if seed is None else jax.random.split(jax.random.key(seed), len(tokens))
        return jax.vmap(lambda row, mask, key: model(model.rest(), row, mask, key=key)[1])(tokens, valid, keys)


def bridge_for(version: int | None, model: dict[str, Any]) -> Bridge:
    """The bridge for a configuration's `urchin_format` and `urchin_model`. Equal ones share their compiled code."""
    return _cached_bridge(convert(model, ModelConfig))


def local_revision(source: str | Path, revision: str | None) -> str | Path:
    """The folder of a checkpoint. Transformers would ignore `revision` for a local folder, and load the final model."""
    folder = Path(source)
    return checkpoint_folder(folder, revision) if folder.is_dir() and revision not in (None, "main") else source


_cached_bridge = functools.cache(Bridge)
