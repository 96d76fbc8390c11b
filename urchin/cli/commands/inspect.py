"""Look inside a run: spikes, voltages, surprisal, weights, settling and the cost of a token.

The page is one file that needs no network.
"""

import argparse
import sys
from pathlib import Path

from urchin.cli import options
from urchin.errors import UrchinError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser, checkpoint=True)
    parser.add_argument("--text", help="the text that the model reads, up to 4,096 tokens (default: a short story)")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the page here")
    parser.add_argument(
        "--data", type=Path, metavar="PATH", help="measure firing, sweeps and operations on this text file or folder"
    )
    parser.add_argument("--json", action="store_true", help="print firing, sweeps and operations as one JSON object")


def run(args: argparse.Namespace) -> None:
    if args.html is None and not args.json:
        raise UrchinError("Say what to make: --html FILE, --json or both.")
    if args.html and args.html.exists() and args.html.suffix.lower() not in (".html", ".htm"):
        raise UrchinError(f"{args.html} exists and is not a page. Give --html a file name that ends in .html.")

    from urchin.analysis import report
    from urchin.runs.folder import Run
    from urchin.runs.language import load_text_model

    text, measured = report.TEXT if args.text is None else args.text, None
    if args.data or args.json:
        measured = report.measure(load_text_model(args.run, args.checkpoint), args.data, text)
    if args.html:
        report.run_page(Run.open(args.run), text, args.checkpoint, measured).write(args.html)
        print(f"Wrote {args.html}.", file=sys.stderr)
    if args.json:
        options.print_json(measured)
