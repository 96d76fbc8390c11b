"""Refusing a model that breaks the contract. It would train, and its scores and samples would be wrong."""

from contextlib import suppress
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree
from msgspec.structs import fields, replace

from urchin.dynamics import RegionConfig
from urchin.errors import UrchinError
from urchin.models.contract import Info, LanguageModel, ModelConfig, embedding_of
from urchin.models.counts import shapes_of
from urchin.models.heads import Head
from urchin.models.stack import Block
from urchin.models.sublayers import with_precision

TOKENS = 10
TOLERANCE = 0.01
"""Of the largest feature. Rounding moves a feature by far less."""


def check_model(config: ModelConfig) -> None:
    """Raise `UrchinError` unless a new model is causal, skips padding, carries its state and forgets at a reset.

    Only a model with a block, a head or an architecture of your own needs to read a few tokens for that. A `build` of
    your own must also keep what the config's `region` asks for.
    """
    if not type(config).build.__module__.startswith("urchin.") and (name := _dropped_setting(config)):
        raise UrchinError(f"{type(config).__name__}.build ignores region.{name}. Leave that setting out, or apply it.")
    if not (own := _own_parts(shapes_of(config))):
        return
    model = with_precision(eqx.filter_jit(lambda key: config.build(key))(jax.random.key(0)), "float32")
    fault = _fault_in_form(model, config.vocab_size)
    # Rounding can flip a spike, but hardly in two texts.
    if fault := fault or (_fault_in_reading(model, seed=0) and _fault_in_reading(model, seed=1)):
        raise UrchinError(f"The model of {type(config).__name__}, with its own {', '.join(sorted(own))}, {fault}.")


def _dropped_setting(config: ModelConfig) -> str | None:
    """A setting that changes the form of the config's region but not of its model, as when `build` swaps the neuron."""
    default = next((field.default for field in fields(config) if field.name == "region"), None)
    if not isinstance(default, RegionConfig) or not isinstance(asked := getattr(config, "region", None), RegionConfig):
        return None
    for name in ("neuron", "synapse", "adaptation", "plasticity", "surrogate", "delay"):
        if getattr(asked, name) != getattr(default, name):
            with suppress(UrchinError):  # the other settings need this one
                plain = replace(asked, **{name: getattr(default, name)})
                regions = (eqx.filter_eval_shape(each.build, jax.random.key(0)) for each in (asked, plain))
                models = map(shapes_of, (config, replace(config, region=plain)))
                if not eqx.tree_equal(*regions) and eqx.tree_equal(*models):
                    return name
    return None


def _own_parts(node: PyTree) -> set[str]:
    """The names of the models, blocks and heads in `node` that are defined outside this package."""
    parts = jax.tree.leaves(node, is_leaf=lambda part: part is not node and isinstance(part, eqx.Module))
    names = {name for part in parts if isinstance(part, eqx.Module) for name in _own_parts(part)}
    if isinstance(node, LanguageModel | Block | Head) and not type(node).__module__.startswith("urchin."):
        names.add(type(node).__name__)
    return names


def _fault_in_form(model: LanguageModel, vocab_size: int) -> str | None:
    if not isinstance(model.head, Head):
        return f"has a {type(model.head).__name__} as its head: use DenseHead(weight, bias), or subclass Head"
    if not any(leaf is embedding_of(model) for leaf in jax.tree.leaves(model)):
        return "has an `embedding` that is none of its arrays: give the one that token ids index, or None"
    if model.head.vocab_size != vocab_size or len(embedding_of(model)) < vocab_size:
        return f"needs a row of its head and of its embedding for each of the config's {vocab_size} tokens"
    rest = jax.device_put(model.rest())
    state, features, info = _read(model, rest, np.zeros(TOKENS, np.int32))
    if _form(state) != _form(rest):
        return f"returns a state of {_form(state)}, but its rest() is {_form(rest)}"
    if features.shape != (TOKENS, model.head.width):
        return f"gives features of shape {features.shape} for {TOKENS} tokens, and its head reads {model.head.width}"
    sizes = [region.rest().spikes.shape[-1] for region in model.regions]
    if not isinstance(info, Info) or [activity.spikes.shape[-1] for activity in info.activity] != sizes:
        return f"must return an Info with the Activity of each of its {len(sizes)} `regions`, in their order"
    return None


def _fault_in_reading(model: LanguageModel, seed: int) -> str | None:
    text, other = np.random.default_rng(seed).integers(model.head.vocab_size, size=(2, TOKENS), dtype=np.int32)
    rest, early = jax.device_put(model.rest()), np.arange(TOKENS) < TOKENS // 2
    end, expected, _ = _read(model, rest, text)

    def differs(features: Any, among: np.ndarray | slice) -> bool:
        return bool(np.abs(np.subtract(features, expected))[among].max() > TOLERANCE * np.abs(expected).max())

    if differs(_read(model, rest, np.where(early, text, other))[1], early):
        return "sees later tokens: a token's features may depend only on it and those before it"
    halfway = _read(model, rest, np.where(early, text, other), valid=early)[0]
    if differs(_read(model, halfway, np.where(early, other, text), valid=~early)[1], ~early):
        return "reads a text in two padded halves otherwise than whole: skip what is not `valid`, and keep all in state"
    if differs(_read(model, end, text, reset=np.arange(TOKENS) == 0)[1], slice(None)):
        return "remembers the document before a `reset`: return to rest() there, as masked_scan does"
    return None


def _read(
    model: LanguageModel,
    state: PyTree,
    tokens: np.ndarray,
    valid: np.ndarray = np.ones(TOKENS, bool),
    reset: np.ndarray = np.zeros(TOKENS, bool),
) -> Any:
    with jax.default_matmul_precision("highest"):
        return _call(model, state, tokens, valid, reset)


@eqx.filter_jit
def _call(model: LanguageModel, *inputs: PyTree) -> Any:
    return model(*inputs)


def _form(state: PyTree) -> str:
    return " ".join(eqx.tree_pformat(jax.tree.map(np.asarray, state)).replace("(numpy)", "").split())
