"""Opening whatever holds a trained model."""

from pathlib import Path

from urchin.runs.language import load_text_model
from urchin.runs.text_model import TextModel


def load(source: str | Path, checkpoint: str | None = None) -> TextModel:
    """Open a trained language model. Nothing in it is executed.

    Args:
        source: A run folder.
        checkpoint: A checkpoint's name, such as `chck_10M`, in place of the final weights.
    """
    return load_text_model(source, checkpoint)
