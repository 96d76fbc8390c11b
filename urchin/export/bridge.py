"""What the PyTorch code in an export of format 1 calls. Those folders hold no program, and import this module."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from urchin.config import convert
from urchin.export import program
from urchin.models import ModelConfig
from urchin.runs.exported import checkpoint_folder
from urchin.runs.weights import named_arrays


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
    """One architecture's functions, as in `program`, except that each text is one window of any length."""

    def __init__(self, config: ModelConfig) -> None:
        like = eqx.filter_eval_shape(config.build, jax.random.key(0))

        def features(seed: Array | None, tokens: Array, valid: Array, *weights: Array) -> Array:
            return program.features(like, seed, tokens[:, None], valid[:, None], *weights)[:, 0]

        self._config, self.names = config, list(named_arrays(like))
        self.features, self.training_features = Function(functools.partial(features, None)), Function(features)
        self.logits = Function(functools.partial(program.logits, like))

    def new_weights(self, seed: int) -> dict[str, np.ndarray]:
        """An untrained model's arrays."""
        model = eqx.filter_jit(self._config.build)(jax.random.key(seed))
        return {name: np.array(array) for name, array in named_arrays(model).items()}


def bridge_for(version: int | None, model: dict[str, Any]) -> Bridge:
    """The bridge for a configuration's `urchin_format` and `urchin_model`. Equal ones share their compiled code."""
    return _cached_bridge(convert(model, ModelConfig))


def local_revision(source: str | Path, revision: str | None) -> str | Path:
    """The folder of a checkpoint. Transformers would ignore `revision` for a local folder, and load the final model."""
    folder = Path(source)
    return checkpoint_folder(folder, revision) if folder.is_dir() and revision not in (None, "main") else source


_cached_bridge = functools.cache(Bridge)
