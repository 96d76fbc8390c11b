"""Opening a model that was exported for Hugging Face. None of its code is run."""

from functools import partial
from pathlib import Path

import equinox as eqx
import jax
import msgspec

from urchin.data.tokenizer import load_tokenizer
from urchin.errors import UrchinError
from urchin.models import ModelConfig
from urchin.runs.files import read_json
from urchin.runs.text_model import TextModel
from urchin.runs.weights import load_weights

FORMAT = 1
CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"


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
    model = load_weights(folder / WEIGHTS, eqx.filter_eval_shape(config.build, jax.random.key(0)))
    earlier = {name: partial(load_exported, folder.resolve(), name) for name in checkpoint_names(folder)}
    return TextModel(model, load_tokenizer(folder / TOKENIZER), config, checkpoints=earlier)


def checkpoint_names(folder: Path) -> list[str]:
    """An exported folder's checkpoints, in order."""
    return sorted((path.name for path in folder.glob("chck_*M")), key=lambda name: (len(name), name))


def checkpoint_folder(folder: Path, checkpoint: str) -> Path:
    """Where an exported folder keeps a checkpoint."""
    if checkpoint not in (present := checkpoint_names(folder)):
        raise UrchinError(f"{folder} has no checkpoint {checkpoint}. Its checkpoints: {', '.join(present) or 'none'}.")
    return folder / checkpoint
