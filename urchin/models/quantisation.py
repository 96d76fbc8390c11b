"""Any model's matrices and tables in 8 bits: weight = code * scale, with a whole code from -127 to 127.

Rounding is symmetric, so a zero stays zero and no sign turns.
"""

from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np

from urchin.models.roles import Role, parameter_roles

Tree = TypeVar("Tree")

SHARING = 16
"""The fewest weights that share a scale. With fewer, the scales would take much of what is saved."""
LARGEST = 1e4
"""An array with a larger value holds a mask or a filler, beside which its weights would all round to zero."""


class Quantised(eqx.Module):
    """What stands in an array's place. `scale` has the axes of `codes`, and one of them has length 1.

    A table or a head has a scale for each row. A matrix has one for each column, so that the rows of the neurons that
    fired can be summed as integers.
    """

    codes: Any
    scale: Any


def quantise_weights(model: Tree) -> Tree:
    """`model` with a `Quantised` for each matrix and table. It runs only after `dequantise`.

    Biases, norms, the parameters of neurons, and arrays that are not real-valued stay as they are.
    """
    model = dequantise(model)
    return jax.tree.map(_rounded, model, parameter_roles(model))


def dequantise(model: Tree) -> Tree:
    """The plain model, with floating-point arrays. One that has no others is returned as it is."""
    if not is_quantised(model):
        return model
    return jax.tree.map(lambda x: x.codes * x.scale if _is_node(x) else x, model, is_leaf=_is_node)


def is_quantised(model: Any) -> bool:
    """Whether any of its arrays is held in 8 bits."""
    return any(map(_is_node, jax.tree.leaves(model, is_leaf=_is_node)))


def scale_for(largest: np.ndarray) -> np.ndarray:
    """The scale at which a weight of this size has the largest code."""
    return np.maximum(largest / 127, np.finfo(largest.dtype).tiny)


def _rounded(leaf: Any, role: Role) -> Any:
    axis = -1 if role in ("embedding", "head") else -2
    if role == "vector" or leaf.dtype.kind != "f" or leaf.shape[axis] < SHARING or not leaf.size:
        return leaf
    weights = np.asarray(leaf)
    largest = np.abs(weights).max(axis, keepdims=True)
    if not largest.max() < LARGEST:
        return leaf
    scale = scale_for(largest)
    codes = np.round(weights / scale)
    if role == "lateral":  # the weakest synapses survive, so the wiring stays the same
        codes = np.where(codes == 0, np.sign(weights), codes)
    return Quantised(*jax.device_put((codes.astype(np.int8), scale)))


def _is_node(node: object) -> bool:
    return isinstance(node, Quantised)
