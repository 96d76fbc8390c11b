"""Measure the library beside the paper's method and its peers. Writes speed.json, speed.md and images/speed*.png."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import commands, convergence, library, one_core, throughput
from benchmarks.plots import write_plots
from benchmarks.report import all_figures, figure_table, target_table, write_page
from benchmarks.results import Section, describe_machine, read_results, store_section
from benchmarks.setup import Setup
from benchmarks.workloads import Size
from urchin.cli import run_command
from urchin.cli.options import positive_int

FOR_TARGETS = {
    "core": throughput.core,
    "training": throughput.training,
    "convergence": convergence.convergence,
    "one-core": one_core.one_core,
    "startup": commands.startup,
}
SECTIONS = FOR_TARGETS | {"matmul": throughput.matmul, "grid": throughput.grid, "tasks": commands.tasks}
GROUPS = {"targets": list(FOR_TARGETS), "report": []}
QUICK_SIZE = Size(neurons=16, vocab=512, batch=4, length=16)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*SECTIONS, *GROUPS],
        default=list(SECTIONS),
        help="measure only these, and keep earlier results for the rest; `report` just writes the page again",
    )
    parser.add_argument("--data", type=Path, metavar="PATH", help="training text (default: the demo corpus)")
    parser.add_argument("--dev", type=Path, metavar="PATH", help="dev text (default: set aside from the training text)")
    parser.add_argument(
        "--tokens", type=positive_int, metavar="N", help="for each run that is compared by dev loss (default: 500000)"
    )
    parser.add_argument("--repeats", type=positive_int, metavar="R", help="timed turns for each contender (default: 5)")
    parser.add_argument("--quick", action="store_true", help="check that it runs, at a size whose figures mean nothing")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: docs, or build/benchmark with --quick")


def run(args: argparse.Namespace) -> None:
    out = args.out or Path("build/benchmark" if args.quick else "docs")
    out.mkdir(parents=True, exist_ok=True)
    store = out / "speed.json"
    read_results(store)  # so that a damaged file is refused before the work
    size, repeats, tokens = (QUICK_SIZE, 1, 1024) if args.quick else (library.tuned_size(), 5, 500_000)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["URCHIN_CACHE"] = str(Path(scratch, "cache"))
        setup = Setup(
            size, args.repeats or repeats, args.quick, args.tokens or tokens, args.data, args.dev, Path(scratch)
        )
        if args.data or args.dev:
            print(f"Training text: {setup.corpora[0].words:,} words.", file=sys.stderr)
        for name in dict.fromkeys(section for asked in args.only for section in GROUPS.get(asked, [asked])):
            print(f"Measuring {name}.", file=sys.stderr)
            start = time.perf_counter()
            figures = SECTIONS[name](setup)
            described = f"{size}, up to {setup.repeats} repeats" + (" (a quick check only)" if args.quick else "")
            store_section(store, name, Section(describe_machine(), described, time.perf_counter() - start, figures))
            print(figure_table(figures), file=sys.stderr)
    results = read_results(store)
    write_page(out / "speed.md", results)
    write_plots(out / "images", all_figures(results))
    print(target_table(all_figures(results)))


if __name__ == "__main__":
    run_command(add_arguments, run, __doc__)
