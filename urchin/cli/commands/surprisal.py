"""Write the surprisal in bits of each word or region of your stimuli.

Each item starts from a fresh state. `surprisal` has the word-boundary correction, and `surprisal_plain` is the sum
over the word's tokens. The input's own columns are kept.
"""

import argparse
import sys
from pathlib import Path

from urchin.cli import options
from urchin.errors import UrchinError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    options.add_run(parser, checkpoint=True)
    parser.add_argument(
        "stimuli", type=Path, metavar="STIMULI", help="a .txt file with a sentence a line, or a CSV, TSV or JSONL table"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv", help="the table to write")
    layout = parser.add_mutually_exclusive_group()
    layout.add_argument("--sentences", metavar="COLUMN", help="the column with a whole item in each row")
    layout.add_argument("--regions", metavar="COLUMN", help="the column with one word or region in each row")
    parser.add_argument(
        "--item",
        type=options.comma_separated,
        default=[],
        metavar="A,B",
        help="the columns that tell one item from the next",
    )
    parser.add_argument("--no-spaces", action="store_true", help="join the words without spaces, as in Chinese")
    options.add_mode(parser)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from urchin.evaluation.stimuli import read_stimuli
    from urchin.evaluation.surprisal import region_surprisals
    from urchin.runs.loading import load

    stimuli = read_stimuli(args.stimuli, args.sentences, args.regions, args.item)
    if args.out.exists() and args.out.samefile(args.stimuli):
        raise UrchinError(f"{args.out} holds the stimuli themselves. Choose another --out.")
    if args.out.is_file() and args.out.suffix.lower() != ".csv" and not args.out.is_relative_to("/dev"):
        raise UrchinError(f"{args.out} exists and is not a table. Give --out a file name that ends in .csv.")
    trained, joiner = load(args.run, args.checkpoint), "" if args.no_spaces else " "
    print(f"Read {len(stimuli.items):,} items: {stimuli.layout}.", file=sys.stderr)
    found = region_surprisals(trained.model, trained.tokenizer, stimuli.items, options.mode_of(args), joiner)
    stimuli.write(args.out, found)
    print(f"Wrote {len(stimuli.rows):,} rows to {args.out}.", file=sys.stderr)
