"""A model's functions and their gradients as `jax.export` programs, which run with JAX alone.

Each takes its inputs and then the real weights, in the order of `named_arrays`, and returns one array:

    features            (tokens [batch, windows, WINDOW], valid) to [batch, windows, WINDOW, width], in the serial mode
    training_features   the same with dropout, from a seed that comes first
    logits              (features [rows, width]) to [rows, vocabulary]

`initial_weights` takes only a seed, and returns an untrained model's weights.

A model may use its sequence's length as a number, so that cannot be symbolic. The number of windows is, and the state
that passes between them never leaves the program, whatever its type.
"""

import base64
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from urchin.errors import UrchinError
from urchin.models import LanguageModel, ModelConfig
from urchin.runs.exported import from_real, to_real
from urchin.runs.weights import named_arrays, with_arrays

WINDOW = 32
REQUIREMENTS = f"jax=={jax.__version__}\nflatbuffers>=24\n"
"""JAX reads its programs for only six months of later releases."""


def serialise(model: LanguageModel, config: ModelConfig) -> dict[str, str]:
    """Each program by name, compressed, in Base64. They serve any weights of the form of `model`'s."""
    shapes = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in named_arrays(to_real(model)).values()]
    batch, windows, rows = jax.export.symbolic_shape("batch, windows, rows")
    seed = jax.ShapeDtypeStruct((), jnp.int32)
    text = [jax.ShapeDtypeStruct((batch, windows, WINDOW), dtype) for dtype in (jnp.int32, bool)]
    hidden = jax.ShapeDtypeStruct((rows, model.head.width), jnp.float32)

    def initial_weights(seed: Array) -> list[Array]:
        return list(named_arrays(to_real(config.build(jax.random.key(seed)))).values())

    return {
        "features": _serialised(partial(features, model, None), *text, *shapes),
        "training_features": _serialised(partial(features, model), seed, *text, *shapes),
        "logits": _serialised(partial(logits, model), hidden, *shapes),
        "initial_weights": _serialised(initial_weights, seed, gradient=False),
    }


def features(like: LanguageModel, seed: Array | None, tokens: Array, valid: Array, *weights: Array) -> Array:
    """Each row's features, from rest."""
    model = _with_weights(like, weights)

    def window(state: PyTree, inputs: tuple[Array, Array, Array | None]) -> tuple[PyTree, Array]:
        return model(state, inputs[0], inputs[1], key=inputs[2])[:2]

    keys = None if seed is None else jax.random.split(jax.random.key(seed), tokens.shape[:2])
    return jax.vmap(lambda row: lax.scan(window, model.rest(), row)[1])((tokens, valid, keys)).astype(jnp.float32)


def logits(like: LanguageModel, features: Array, *weights: Array) -> Array:
    """Every token's logit, for each row."""
    return jax.vmap(_with_weights(like, weights).head)(features)


@contextmanager
def explained_refusal() -> Iterator[None]:
    """Say what a model needs, if `jax.export` refuses it inside the block."""
    try:
        yield
    except (ValueError, NotImplementedError) as error:
        raise UrchinError(
            f"jax.export cannot write this model: {str(error).splitlines()[0]} A model exports if it and its gradient "
            "use only JAX's own operations, without callbacks into Python."
        ) from error


def _with_weights(like: LanguageModel, weights: Sequence[Array]) -> LanguageModel:
    named = dict(zip(named_arrays(like), weights, strict=True))
    return from_real(with_arrays(eqx.filter_eval_shape(to_real, like), named, Path("The PyTorch module")), like)


def _serialised(function: Callable[..., Any], *shapes: jax.ShapeDtypeStruct, gradient: bool = True) -> str:
    with explained_refusal():
        exported = jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "rocm", "tpu"))(*shapes)
        return base64.b64encode(zlib.compress(exported.serialize(vjp_order=int(gradient)))).decode()
