"""Opening a model that was exported for Hugging Face. None of its code is run."""

from functools import partial
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
from jaxtyping import PyTree

from urchin.data.tokenizer import Tokenizer, load_tokenizer
from urchin.data.tokenizer_formats import JsonTokenizer, SentencePieceTokenizer
from urchin.errors import UrchinError
from urchin.models import ModelConfig
from urchin.runs.files import read_json
from urchin.runs.text_model import TextModel
from urchin.runs.weights import load_weights

FORMAT = 2
CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"


class StoredTokenizer(msgspec.Struct):
    """The model's own tokenizer file. The export's tokenizer.json is a conversion of it, for other tools."""

    file_name: str
    serialized: bytes


class _TokenizerConfig(msgspec.Struct):
    urchin_tokenizer: StoredTokenizer


class _Version(msgspec.Struct):
    urchin_format: int | None = None


class _Description(msgspec.Struct):
    urchin_model: ModelConfig


def load_exported(folder: Path, checkpoint: str | None = None) -> TextModel:
    """The final model, or a checkpoint such as `chck_10M`."""
    folder = folder if checkpoint is None else checkpoint_folder(folder, checkpoint)
    if (version := read_json(folder / CONFIG, _Version).urchin_format) is None:
        raise UrchinError(f"{folder} holds another kind of model. Give one that `urchin export --to hf` wrote.")
    if version > FORMAT:
        raise UrchinError(
            f"{folder} has export format {version}; this release reads up to {FORMAT}. Upgrade urchin-lm."
        )
    config = read_json(folder / CONFIG, _Description).urchin_model
    like = eqx.filter_eval_shape(config.build, jax.random.key(0))
    model = from_real(load_weights(folder / WEIGHTS, eqx.filter_eval_shape(to_real, like)), like)
    tokenizer = load_tokenizer(folder / TOKENIZER) if version == 1 else _own_tokenizer(folder / TOKENIZER_CONFIG)
    earlier = {name: partial(load_exported, folder.resolve(), name) for name in checkpoint_names(folder)}
    return TextModel(model, tokenizer, config, checkpoints=earlier)


def to_real(model: PyTree) -> PyTree:
    """Each complex array as real, with a last axis of two: Transformers reads no complex weights."""
    return jax.tree.map(lambda x: jnp.stack([x.real, x.imag], -1) if _is_complex(x) else x, model)


def from_real(model: PyTree, like: PyTree) -> PyTree:
    """Undo `to_real(like)`."""
    return jax.tree.map(lambda x, was: x[..., 0] + 1j * x[..., 1] if _is_complex(was) else x, model, like)


def checkpoint_names(folder: Path) -> list[str]:
    """An exported folder's checkpoints, in order."""
    return sorted((path.name for path in folder.glob("chck_*M")), key=lambda name: (len(name), name))


def checkpoint_folder(folder: Path, checkpoint: str) -> Path:
    """Where an exported folder keeps a checkpoint."""
    if checkpoint not in (present := checkpoint_names(folder)):
        raise UrchinError(f"{folder} has no checkpoint {checkpoint}. Its checkpoints: {', '.join(present) or 'none'}.")
    return folder / checkpoint


def _is_complex(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.complexfloating)


def _own_tokenizer(path: Path) -> Tokenizer:
    stored = read_json(path, _TokenizerConfig).urchin_tokenizer
    try:
        return (JsonTokenizer if stored.file_name == TOKENIZER else SentencePieceTokenizer)(stored.serialized)
    except ValueError as error:
        raise UrchinError(f"The tokenizer in {path} is damaged: {error} Copy the folder again.") from error
