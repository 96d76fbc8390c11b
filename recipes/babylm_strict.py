"""Train a spiking language model for BabyLM's Strict-Small or Strict track, evaluate it, and write a report."""

from pathlib import Path
from typing import Literal

from urchin.babylm import STRICT
from urchin.cli import run_command
from urchin.cli.training import TrainingOptions, finish
from urchin.experiments.evaluation import evaluate_run
from urchin.experiments.strict import DEMO_SETTINGS, train_strict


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
    placement, config = training.placement(), training.config(DEMO_SETTINGS if demo else None)
    if training.eval_data:
        STRICT.require_data(training.eval_data)  # a wrong path should show before training, not after it

    # Dev text is set aside, a tokenizer learns the rest, then the model does. Checkpoints are kept by words seen.
    run = train_strict(out, config, track, data, dev, demo, training.tokenizer, placement)

    # Every task that has data, beside the published baselines, and the submission file.
    finish(run, evaluate_run, training.eval_data)


if __name__ == "__main__":
    run_command(main)
