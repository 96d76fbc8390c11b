"""Train one model on English, Dutch and Chinese under the BabyLM Multilingual track's rules, and evaluate it."""

from pathlib import Path

import urchin
from urchin import babylm
from urchin.cli import run_command
from urchin.cli.commands.multilingual.train import Shares
from urchin.cli.options import Count
from urchin.cli.training import TrainingOptions
from urchin.data.tracks import TRACKS


def main(
    *,
    data: Path | None = None,
    shares: Shares | None = None,
    words: Count | None = None,
    out: Path = Path("runs/multilingual"),
    training: TrainingOptions = TrainingOptions(),
) -> None:
    """Mix the languages under the budget, and train a tokenizer and a model.

    Args:
        data: A folder with en/, nl/ and zh/, each holding text or Parquet files, or train/ and dev/ folders of them.
            By default the official corpora are downloaded.
        shares: The languages' parts of the budget. By default they are equal.
        words: A smaller budget than the track's 100M words.
        out: The run folder. The same command again resumes it.
    """
    preset, rules = training.config(), TRACKS["multilingual"]
    if training.eval_data:
        babylm.MULTILINGUAL.require_data(training.eval_data)  # a wrong path should show before training, not after it

    # Corpus: each language gets its share of the budget, and a word costs one over its language's byte premium.
    text = babylm.mix_text(data, shares, words)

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
        print(babylm.write_submission(lm, babylm.MULTILINGUAL, training.eval_data), end="\n\n")
    print(f"The report is {urchin.write_report(lm)}.")


if __name__ == "__main__":
    run_command(main)
