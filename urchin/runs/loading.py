"""Opening whatever holds a trained model."""

from pathlib import Path

from urchin.runs.exported import is_exported, load_exported
from urchin.runs.language import load_text_model
from urchin.runs.text_model import TextModel


def load(source: str | Path, checkpoint: str | None = None) -> TextModel:
    """Open a trained language model. Nothing in it is executed.

    Args:
        source: A run folder, a folder from `urchin export --to hf`, or the Hub id of one, such as `"owner/name"`.
        checkpoint: A checkpoint's name, such as `chck_10M`, in place of the final weights.
    """
    return (load_exported if is_exported(source) else load_text_model)(source, checkpoint)
