"""Train a spiking language model for BabyLM's Strict-Small or Strict track, evaluate it, and write a report."""

from pathlib import Path
from typing import Literal

import urchin
from urchin import babylm
from urchin.cli import run_command
from urchin.cli.training import TrainingOptions
from urchin.data.tracks import TRACKS
from urchin.experiments.presets import DEMO_SETTINGS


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
        demo: Instead, train for a minute or two on English that Python ships. It needs no network.
        dev: The text to score. By default it is set aside from the training text.
        out: The run folder. By default, runs/demo or runs/TRACK.
    """
    preset, rules = training.config(DEMO_SETTINGS if demo else None), TRACKS[track]
    out = out or Path("runs", "demo" if demo else track)
    if training.eval_data:
        babylm.STRICT.require_data(training.eval_data)  # a wrong path should show before training, not after it

    # Corpus: dev text is kept out of the training text, which is trimmed to the track's budget.
    text = babylm.strict_text(track, data, dev, demo)

    # Tokenizer: None fits lossless BPE on the training text alone. To fit your own, `urchin.hold_out` gives that text.
    tokenizer = training.given_tokenizer()

    # Model, objective and optimiser: the preset's, after --set. Put your own here, subclasses included.
    model = preset.model
    objective = preset.objective
    optimiser = preset.optimiser
    config = preset.with_settings({"model": model, "objective": objective, "optimiser": optimiser})

    # Training. Checkpoints are kept by words seen.
    with training.arguments(out) as arguments:
        lm = urchin.pretrain(config, text.train, text.dev, tokenizer, track=rules, official=text.official, **arguments)

    # Evaluation: every task that has data, beside the published baselines, and the files for the leaderboard.
    if training.eval_data:
        print(babylm.write_submission(lm, babylm.STRICT, training.eval_data), end="\n\n")
    print(f"The report is {urchin.write_report(lm)}.")


if __name__ == "__main__":
    run_command(main)
