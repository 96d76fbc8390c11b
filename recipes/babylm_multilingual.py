"""Train one model on English, Dutch and Chinese under the BabyLM Multilingual track's rules, and evaluate it."""

from pathlib import Path

from urchin.babylm import MULTILINGUAL, mix_text, write_submission
from urchin.cli import run_command
from urchin.cli.commands.multilingual.train import Shares
from urchin.cli.options import Count
from urchin.cli.training import TrainingOptions, finish
from urchin.data.tokenizer import load_tokenizer
from urchin.data.tracks import TRACKS
from urchin.experiments.language import train_language_model
from urchin.runs.loading import load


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
    placement, config = training.placement(), training.config()
    suite = training.eval_data and MULTILINGUAL.require_data(training.eval_data)

    # Each language gets its share of the budget, and a word costs one over its language's byte premium.
    text = mix_text(data, shares, words)

    # One tokenizer learns the mix, then the model does. Checkpoints are kept by words seen.
    tokenizer = training.tokenizer and load_tokenizer(training.tokenizer)
    run = train_language_model(
        out,
        text.train,
        text.dev,
        config,
        tokenizer=tokenizer,
        track=TRACKS["multilingual"],
        official=text.official,
        placement=placement,
    )

    # Zero-shot ranking, MECO, fine-tuning and tagging, then the two submission files.
    finish(run, lambda path, data: write_submission(load(path), MULTILINGUAL, data), suite)


if __name__ == "__main__":
    run_command(main)
