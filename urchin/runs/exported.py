"""Opening a model that was exported for Hugging Face, from its folder or from the Hub. None of its code is run."""

import re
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


def is_exported(source: str | Path) -> bool:
    """Whether `source` is an exported folder, or can only be a Hub id: `owner/name` with no folder `owner` here."""
    if isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) and not Path(source).parent.exists():
        return True
    return (Path(source) / CONFIG).is_file() and not (Path(source) / "run.json").exists()


def load_exported(source: str | Path, checkpoint: str | None = None) -> TextModel:
    """The final model, or a checkpoint such as `chck_10M`: a subfolder here, and a branch on the Hub."""
    if Path(source).is_dir():
        folder = Path(source) if checkpoint is None else checkpoint_folder(Path(source), checkpoint)
        config, weights, tokenizer = (folder / name for name in (CONFIG, WEIGHTS, TOKENIZER))
    else:
        config, weights, tokenizer = (_fetch(str(source), name, checkpoint) for name in (CONFIG, WEIGHTS, TOKENIZER))
    require_format(read_json(config, _Version).urchin_format, source)
    like = eqx.filter_eval_shape(read_json(config, _Description).urchin_model.build, jax.random.key(0))
    return TextModel(load_weights(weights, like), load_tokenizer(tokenizer))


def checkpoint_names(folder: Path) -> list[str]:
    """An exported folder's checkpoints, in order."""
    return sorted((path.name for path in folder.glob("chck_*M")), key=lambda name: (len(name), name))


def checkpoint_folder(folder: Path, checkpoint: str) -> Path:
    """Where an exported folder keeps a checkpoint."""
    if checkpoint not in (present := checkpoint_names(folder)):
        raise UrchinError(f"{folder} has no checkpoint {checkpoint}. Its checkpoints: {', '.join(present) or 'none'}.")
    return folder / checkpoint


def require_format(version: int | None, source: str | Path) -> None:
    """Refuse another library's model, or one from a later release."""
    if version is None:
        raise UrchinError(f"{source} holds another kind of model. Give one that `urchin export --to hf` wrote.")
    if version > FORMAT:
        raise UrchinError(
            f"{source} has export format {version}; this release reads up to {FORMAT}. Upgrade urchin-lm."
        )


def _fetch(repo_id: str, name: str, revision: str | None) -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(repo_id, name, revision=revision))
    except Exception as error:  # The library's errors have no common base, and change with its HTTP client.
        raise UrchinError(
            f"{repo_id} is not a folder, and the Hub did not give its {name} at {revision or 'main'} "
            f"({type(error).__name__}). Check the name and the connection; a private model needs `hf auth login`."
        ) from error
