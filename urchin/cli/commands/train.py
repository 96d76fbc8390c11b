from pathlib import Path
from typing import Literal

from urchin.cli.training import TrainingOptions


def main(
    *,
    track: Literal["strict-small", "strict"] = "strict-small",
    data: Path | None = None,
    demo: bool = False,
    dev: Path | None = None,
    out: Path | None = None,
    training: TrainingOptions = TrainingOptions(),
) -> None:
    """Train a language model for a BabyLM Strict track. The same command again resumes it.

    Args:
        track: Whose budget and checkpoints apply.
        data: A text file or folder. By default the track's corpus is downloaded.
        demo: Instead, train for under a minute on English that Python ships. It needs no network.
        dev: The text to score. By default it is set aside from the training text.
        out: The run folder. By default, runs/demo or runs/TRACK.
    """
    from urchin.babylm import strict_text
    from urchin.experiments.presets import DEMO_SETTINGS

    out, config = out or Path("runs", "demo" if demo else track), training.config(DEMO_SETTINGS if demo else None)
    training.train(out, config, strict_text(track, data, dev, demo), track)
