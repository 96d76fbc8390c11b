"""Opening whatever holds a trained model."""

import dataclasses
import re
from functools import partial
from pathlib import Path

import msgspec

from urchin.data import hub
from urchin.errors import UrchinError
from urchin.runs.exported import CONFIG, TOKENIZER, TOKENIZER_CONFIG, WEIGHTS, load_exported
from urchin.runs.files import read_json
from urchin.runs.language import load_text_model
from urchin.runs.text_model import TextModel


class _Branches(msgspec.Struct):
    urchin_checkpoints: tuple[str, ...] = ()


def load(source: str | Path, checkpoint: str | None = None) -> TextModel:
    """Open a trained language model. Nothing in it is executed.

    Args:
        source: A run folder, `"pretrained:english"`, a folder from `urchin export --to hf`, or one on the Hub, as
            `"hf://owner/name"`. Only that form reaches the network.
        checkpoint: A checkpoint's name, such as `chck_10M`, in place of the final weights.
    """
    if isinstance(source, str) and source.startswith(hub.SCHEME):
        return _load_from_hub(source.removeprefix(hub.SCHEME).rstrip("/"), checkpoint)
    folder = Path(source).expanduser()
    if not folder.exists() and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(source)):
        raise UrchinError(
            f"{source} is not a folder in {Path.cwd()}. Check the path. A model on the Hub is written hf://owner/name."
        )
    exported = (folder / CONFIG).is_file() and not (folder / "run.json").exists()
    return (load_exported if exported else load_text_model)(folder, checkpoint)


def _load_from_hub(repo_id: str, branch: str | None) -> TextModel:
    names = [CONFIG, WEIGHTS, TOKENIZER, TOKENIZER_CONFIG]
    files = hub.download(
        repo_id, names, repo_type="model", revision=branch, remedy="Check the name and the connection."
    )
    folder = next(iter(files.values())).parent
    lm, earlier = load_exported(folder), read_json(folder / CONFIG, _Branches).urchin_checkpoints
    return dataclasses.replace(lm, checkpoints={name: partial(_load_from_hub, repo_id, name) for name in earlier})
