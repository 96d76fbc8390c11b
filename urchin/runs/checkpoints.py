"""Orbax checkpoints of any tree's arrays."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import jax
from orbax.checkpoint import v1 as orbax

from urchin.errors import UrchinError
from urchin.runs.weights import named_arrays, with_arrays

Tree = TypeVar("Tree")


def save_checkpoint(path: Path, tree: Any) -> None:
    """Write a tree's arrays. The folder takes its name only once it is whole. Every host must call this."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _plainly_named(path) as name:
            orbax.save(name, named_arrays(tree))
    except (OSError, ValueError, RuntimeError) as error:
        raise UrchinError(
            f"Cannot write the checkpoint {path} ({_cause(error)}). Earlier ones are intact: "
            "check the disk's free space, then run the same command to resume."
        ) from error


def load_checkpoint(path: Path, like: Tree, within: str = "") -> Tree:
    """Read a checkpoint into the form of `like`, on `like`'s devices or else the first local one.

    Args:
        path: The checkpoint's folder.
        like: A tree of arrays or of their shapes.
        within: Read only the arrays whose names start with this.
    """
    default = jax.sharding.make_single_device_sharding(jax.local_devices()[0])
    shardings = {within + name: leaf.sharding for name, leaf in named_arrays(like).items()}
    try:
        with _plainly_named(path) as folder:
            # Stored shapes are asked for, so that `with_arrays` is the one to word a mismatch.
            wanted = {
                name: jax.ShapeDtypeStruct(stored.shape, stored.dtype, sharding=shardings.get(name) or default)
                for name, stored in orbax.metadata(folder).metadata.items()
            }
            arrays = orbax.load(folder, wanted)
    except Exception as error:  # Orbax and TensorStore raise plain Exception, among others, for a damaged file
        raise UrchinError(
            f"The checkpoint {path} is damaged ({_cause(error)}). Restore it from a copy, or delete it: "
            "training then resumes from the one before."
        ) from error
    return with_arrays(like, {k.removeprefix(within): v for k, v in arrays.items() if k.startswith(within)}, path)


@contextmanager
def _plainly_named(path: Path) -> Iterator[str]:
    """Orbax reads a path as a pattern or an address, and then silently writes a checkpoint that does not open."""
    path = path.resolve()
    if not re.search(r"[\[*?\\:]", "".join(path.parts[1:])):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "link").symlink_to(path.parent, target_is_directory=True)
        yield str(Path(folder, "link", path.name))


def _cause(error: Exception) -> str:
    """TensorStore puts the cause last, after paths and before bracketed details."""
    return str(error).strip().partition("\n")[0].partition(" [")[0].rpartition(": ")[2][:160]
