"""What each parameter is, so that weight decay, Muon and the counts need not guess from names."""

from typing import Any, Literal

import equinox as eqx
import jax
from jaxtyping import PyTree

from urchin.dynamics import Neuron, Synapse

Role = Literal["embedding", "head", "matrix", "routed", "lateral", "vector"]

_ELEMENTWISE = (Neuron, Synapse, eqx.nn.LayerNorm, eqx.nn.RMSNorm, eqx.nn.GroupNorm)


def parameter_roles(model: PyTree) -> PyTree:
    """A tree like `model`, or like its gradient or its shapes, with a `Role` for each leaf.

    An array with one axis is a `"vector"`, and so are the parameters of neurons and norms. Any other is a `"matrix"`,
    unless a module above it says otherwise, as in `roles: ClassVar = {"table": "embedding", "layers": "stacked"}`.
    `"stacked"` marks a field whose arrays have a leading axis of layers, which does not count. `"routed"` marks
    one whose leading axis holds matrices of which each token uses one.
    """
    return _label(model, "matrix", 0)


def _label(node: PyTree, inherited: str, stacked: int) -> PyTree:
    def label(path: Any, child: Any) -> PyTree:
        role = _declared(node, getattr(path[0], "name", None), child) if path else None
        role, layers = (inherited, stacked + 1) if role == "stacked" else (role or inherited, stacked)
        if isinstance(child, eqx.Module):
            return _label(child, role, layers)
        return role if getattr(child, "ndim", 0) - layers > 1 else "vector"

    return jax.tree.map_with_path(label, node, is_leaf=lambda part: part is not node and isinstance(part, eqx.Module))


def _declared(module: Any, field: str | None, child: Any) -> str | None:
    for base in type(module).__mro__:
        if field in vars(base).get("roles", ()):
            return vars(base)["roles"][field]
    if isinstance(module, Synapse) and field == "strength":
        return "lateral"
    if isinstance(module, eqx.nn.Embedding):
        return "embedding"
    is_bias = isinstance(module, eqx.nn.Linear | eqx.nn.Conv) and field == "bias"
    return "vector" if is_bias or (isinstance(module, _ELEMENTWISE) and not isinstance(child, eqx.Module)) else None
