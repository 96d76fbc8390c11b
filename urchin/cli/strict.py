"""The options of `urchin train` and of the Strict tracks' recipe."""

import argparse
from pathlib import Path

from urchin.cli.training import add_training


def add_recipe(parser: argparse.ArgumentParser) -> None:
    """The text, the folder and the training options."""
    add, text = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    tracks = ("strict-small", "strict")
    add("--track", choices=tracks, default=tracks[0], help="whose budget and checkpoints apply (default: strict-small)")
    text("--data", type=Path, metavar="PATH", help="a text file or folder (default: download the track's corpus)")
    text("--demo", action="store_true", help="train for about a minute on English that Python ships; needs no network")
    add("--dev", type=Path, metavar="PATH", help="the text to score (default: set aside from the training text)")
    add("--out", type=Path, metavar="RUN", help="the run folder (default: runs/demo or runs/TRACK)")
    add("--tokenizer", type=Path, metavar="FILE", help="a SentencePiece model or tokenizer.json (default: train one)")
    add("--eval-data", type=Path, metavar="DIR", help="end with the whole evaluation, from the folder of full_eval/")
    add_training(parser)
