"""Opening whatever holds a trained model."""

import re
from pathlib import Path

from urchin.data import hub
from urchin.runs.exported import CONFIG, TOKENIZER, WEIGHTS, load_exported
from urchin.runs.language import load_text_model
from urchin.runs.text_model import TextModel


def load(source: str | Path, checkpoint: str | None = None) -> TextModel:
    """Open a trained language model. Nothing in it is executed.

    Args:
        source: A run folder, a folder from `urchin export --to hf`, or the Hub id of one, such as `"owner/name"`.
        checkpoint: A checkpoint's name, such as `chck_10M`, in place of the final weights.
    """
    if isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) and not Path(source).parent.exists():
        files = hub.download(source, [CONFIG, WEIGHTS, TOKENIZER], repo_type="model", revision=checkpoint)
        return load_exported(next(iter(files.values())).parent)
    exported = Path(source, CONFIG).is_file() and not Path(source, "run.json").exists()
    return (load_exported if exported else load_text_model)(Path(source), checkpoint)
