"""Any Equinox model's arrays, by name, and as a safetensors file."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np
import safetensors
import safetensors.numpy

from urchin.data.atomic import write_atomically
from urchin.errors import UrchinError
from urchin.models.quantisation import Quantised

Tree = TypeVar("Tree")


def named_arrays(tree: Any) -> dict[str, Any]:
    """Each array, or shape standing in for one, under its path in the tree, such as `region.neuron.threshold`."""
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree) if _is_stored(leaf)}


def with_arrays(like: Tree, arrays: Mapping[str, Any], source: Path) -> Tree:
    """`like`, with its arrays replaced by those of the same name. `source` is named if they do not fit."""
    wanted, found = (
        {name: tuple(leaf.shape) for name, leaf in group.items()} for group in (named_arrays(like), arrays)
    )
    for name in sorted(wanted.keys() | found.keys()):
        if wanted.get(name) != found.get(name):
            raise UrchinError(
                f"{source} does not belong to this model: {name} is {found.get(name, 'absent')} there "
                f"and {wanted.get(name, 'absent')} in the model."
            )
    return jax.tree.map_with_path(lambda path, leaf: arrays[_name(path)] if _is_stored(leaf) else leaf, like)


def save_weights(path: Path, model: Any) -> None:
    """Write a model's arrays."""
    write_atomically(path, _serialised(model))


def weights_fingerprint(model: Any) -> str:
    """A hash of the file that `save_weights` would write."""
    return hashlib.sha256(_serialised(model)).hexdigest()


def load_weights(path: Path, like: Tree) -> Tree:
    """Read arrays into a model of the same form, which may be only shapes (`eqx.filter_eval_shape`).

    An array that was stored in 8 bits comes back as a `Quantised`.
    """
    try:
        arrays = safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UrchinError(
            f"{path} is missing or damaged ({error}). Copy it again, or repeat the command that made it."
        ) from error
    like = jax.tree.map_with_path(lambda place, leaf: _as_stored(leaf, _name(place), arrays), like)
    return with_arrays(like, jax.device_put(arrays), path)


def _as_stored(leaf: Any, name: str, arrays: Mapping[str, np.ndarray]) -> Any:
    if not _is_stored(leaf) or (scale := arrays.get(f"{name}.scale")) is None:
        return leaf
    shape = [1 if found == 1 else size for size, found in zip(leaf.shape, scale.shape, strict=False)]
    return Quantised(jax.ShapeDtypeStruct(leaf.shape, np.int8), jax.ShapeDtypeStruct(shape, leaf.dtype))


def _serialised(model: Any) -> bytes:
    return safetensors.numpy.save({name: np.asarray(leaf, order="C") for name, leaf in named_arrays(model).items()})


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _is_stored(leaf: object) -> bool:
    return eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)
