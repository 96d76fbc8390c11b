"""What the stacked models share: dropout, the matrix and the norm."""

from typing import Annotated, Any, TypeVar, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
from jaxtyping import Array, Float, PRNGKeyArray

from urchin.kernels.matmul import Precision, project
from urchin.kernels.standardise import standardise

DropoutRate = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Tree = TypeVar("Tree")

CHUNK = 128
"""Tokens that meet each other at once. Time and memory then grow linearly with the text."""


def dropout(x: Float[Array, "*shape"], rate: float, key: PRNGKeyArray | None) -> Float[Array, "*shape"]:
    """Dropout while there is a key."""
    return x if key is None or rate == 0 else eqx.nn.Dropout(rate)(x, key=key)


class Linear(eqx.Module):
    """A matrix without a bias. Its entries start with a spread of `scale`, by default 1 / sqrt(inputs)."""

    weight: Float[Array, "inputs outputs"]
    precision: Precision = eqx.field(static=True, default="float32")

    def __init__(self, inputs: int, outputs: int, key: PRNGKeyArray, scale: float | None = None) -> None:
        self.weight = (inputs**-0.5 if scale is None else scale) * jax.random.normal(key, (inputs, outputs))

    def __call__(self, x: Float[Array, "time inputs"]) -> Float[Array, "time outputs"]:
        return project(x, self.weight, self.precision)


def with_precision(model: Tree, precision: Precision) -> Tree:
    """The same weights, multiplied at `precision` by each part that has a `Precision` of that name, as `Linear` has.

    Lateral currents, states and sums stay in float32.
    """

    def multiplies(part: object) -> bool:
        has_field = isinstance(part, eqx.Module) and "precision" in part.__dataclass_fields__
        return has_field and str(getattr(part, "precision", None)) in get_args(Precision)

    def change(part: Any) -> Any:
        if not multiplies(part):
            return part
        changed = jax.tree.map(change, part, is_leaf=lambda inner: inner is not part and multiplies(inner))
        object.__setattr__(changed, "precision", precision)  # on a copy: `eqx.tree_at` cannot reach a static field
        return changed

    return jax.tree.map(change, model, is_leaf=multiplies)


class Norm(eqx.Module):
    """LayerNorm of each token."""

    scale: Float[Array, " width"]
    bias: Float[Array, " width"]

    def __init__(self, width: int) -> None:
        self.scale, self.bias = jnp.ones(width), jnp.zeros(width)

    def __call__(self, x: Float[Array, "time width"]) -> Float[Array, "time width"]:
        return standardise(x) * self.scale + self.bias
