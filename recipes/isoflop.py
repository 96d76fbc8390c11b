"""How should SpikeGPT, RWKV, a Transformer and URCHIN spend their compute? Run a whole IsoFLOP study.

Repeat the command to resume. `urchin scaling plan`, with the same options, lists the cells and estimates the time.
"""

import argparse
from pathlib import Path

from urchin.cli import run_command
from urchin.cli.commands.scaling import add_study, print_fit, study_of
from urchin.experiments.scaling import open_study, prepare_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    parser.add_argument("--out", type=Path, default=Path("runs/isoflop"), help="its folder (default: runs/isoflop)")


def run(args: argparse.Namespace) -> None:
    study = study_of(args)

    # One tokenizer and one dev text for every cell. A cell that would see text twice is refused before any trains.
    text = prepare_text(study, args.data, args.dev, args.tokenizer)
    folder = open_study(args.out, study, text)

    # A rate that suits only some widths would tilt every profile, so each arm gets its own law first.
    folder.train_pilots()

    # At each budget a wider model sees fewer tokens. Somewhere between the extremes the loss is lowest.
    folder.train_grids()

    # The test of the fitted laws: a larger run whose size and loss are written down before it starts.
    folder.train_held_back()

    print_fit(folder.report())
    print(f"The plots are in {args.out / 'report.html'}, and the table in {args.out / 'runs.csv'}.")


if __name__ == "__main__":
    run_command(add_arguments, run, __doc__)
