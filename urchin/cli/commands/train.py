from pathlib import Path
from typing import Literal

from urchin.cli.training import TrainingOptions, finish
from urchin.errors import UrchinError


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
        demo: Instead, train for about a minute on English that Python ships. It needs no network.
        dev: The text to score. By default it is set aside from the training text.
        out: The run folder. By default, runs/demo or runs/TRACK.
    """
    if data and demo:
        raise UrchinError("Give --data or --demo, not both.")
    placement = training.placement()

    from urchin.babylm import STRICT
    from urchin.experiments.evaluation import evaluate_run
    from urchin.experiments.strict import DEMO_SETTINGS, train_strict

    config = training.config(DEMO_SETTINGS if demo else None)
    if training.eval_data:
        STRICT.require_data(training.eval_data)
    run = train_strict(out, config, track, data, dev, demo, training.tokenizer, placement)
    finish(run, evaluate_run, training.eval_data)
