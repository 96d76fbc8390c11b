"""The options that the Multilingual recipe and its command share."""

import argparse
import math
from pathlib import Path

from urchin.cli import options
from urchin.cli.training import add_training


def add_recipe(parser: argparse.ArgumentParser) -> None:
    """The text, the run folder, the evaluation data and the training options."""
    add = parser.add_argument
    add(
        "--data",
        type=Path,
        metavar="DIR",
        help="a folder with en/, nl/ and zh/, each holding text or Parquet files, or train/ and dev/ folders of them "
        "(default: download the official corpora)",
    )
    add("--shares", type=_shares, metavar="en=A,nl=B,zh=C", help="the languages' parts of the budget (default: equal)")
    add("--words", type=options.positive_int, metavar="N", help="a smaller budget than the track's 100M words")
    add("--out", type=Path, default=Path("runs/multilingual"), metavar="RUN", help="the run folder; a rerun resumes it")
    add("--tokenizer", type=Path, metavar="FILE", help="use this tokenizer instead of training one on the mix")
    add("--eval-data", type=Path, metavar="DIR", help="end with the suite, from the folder that holds multilingual/")
    add_training(parser)


def _shares(text: str) -> dict[str, float]:
    try:
        shares = {name.strip().lower(): float(share) for name, share in (part.split("=") for part in text.split(","))}
    except ValueError:
        shares = {}
    if not 0 < sum(shares.values()) < math.inf or min(shares.values()) < 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of shares such as en=2,nl=1,zh=1")
    return shares
