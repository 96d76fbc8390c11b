"""Write a run as a Hugging Face model folder, or its serial step as StableHLO."""

import argparse
import sys
from pathlib import Path

from urchin.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument(
        "--to",
        choices=("hf", "stablehlo"),
        required=True,
        help="hf: for Transformers, with every chck_* checkpoint; stablehlo: one step, for runtimes such as IREE",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="a new or empty folder")


def run(args: argparse.Namespace) -> None:
    from urchin.export.huggingface import export_huggingface
    from urchin.export.stablehlo import export_stablehlo
    from urchin.runs.loading import load

    if args.to == "hf":
        export_huggingface(args.run, args.out)
    else:
        export_stablehlo(load(args.run), args.out)
    print(f"Wrote {args.out}.", file=sys.stderr)
