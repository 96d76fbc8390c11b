"""Measure the library beside the paper's method and its peers. Writes speed.json, speed.md and images/speed*.png."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchmarks import commands, convergence, library, one_core, throughput
from benchmarks.plots import write_plots
from benchmarks.report import all_figures, figure_table, headline_table, write_page
from benchmarks.results import Section, describe_machine, read_results, store_section
from benchmarks.setup import Setup
from benchmarks.workloads import Size
from urchin.cli import run_command
from urchin.cli.options import Count

FOR_HEADLINES = {
    "core": throughput.core,
    "training": throughput.training,
    "convergence": convergence.convergence,
    "one-core": one_core.one_core,
    "startup": commands.startup,
}
SECTIONS = FOR_HEADLINES | {"matmul": throughput.matmul, "grid": throughput.grid, "tasks": commands.tasks}
GROUPS = {"headlines": list(FOR_HEADLINES), "report": []}
QUICK_SIZE = Size(neurons=16, vocab=512, batch=4, length=16)


def main(
    *,
    only: Annotated[list[str] | None, Parameter(consume_multiple=1, choices=[*SECTIONS, *GROUPS])] = None,
    data: Path | None = None,
    dev: Path | None = None,
    tokens: Count | None = None,
    repeats: Count | None = None,
    quick: bool = False,
    out: Path | None = None,
) -> None:
    """Measure the library beside the paper's method and its peers.

    Args:
        only: Measure only these, and keep earlier results for the rest. `report` just writes the page again.
        data: The training text. By default, the demo corpus.
        dev: The dev text. By default it is set aside from the training text.
        tokens: For each run that is compared by dev loss. By default, 500,000.
        repeats: Timed turns for each contender. By default, 5.
        quick: Check that it runs, at a size whose figures mean nothing.
        out: By default docs, or build/benchmark with --quick.
    """
    out = out or Path("build/benchmark" if quick else "docs")
    out.mkdir(parents=True, exist_ok=True)
    store = out / "speed.json"
    read_results(store)  # so that a damaged file is refused before the work
    size, usual_repeats, usual_tokens = (QUICK_SIZE, 1, 1024) if quick else (library.tuned_size(), 5, 500_000)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["URCHIN_CACHE"] = str(Path(scratch, "cache"))
        setup = Setup(size, repeats or usual_repeats, quick, tokens or usual_tokens, data, dev, Path(scratch))
        if data or dev:
            print(f"Training text: {setup.corpora[0].words:,} words.", file=sys.stderr)
        for name in dict.fromkeys(section for asked in only or SECTIONS for section in GROUPS.get(asked, [asked])):
            print(f"Measuring {name}.", file=sys.stderr)
            start = time.perf_counter()
            figures = SECTIONS[name](setup)
            described = f"{size}, up to {setup.repeats} repeats" + (" (a quick check only)" if quick else "")
            store_section(store, name, Section(describe_machine(), described, time.perf_counter() - start, figures))
            print(figure_table(figures), file=sys.stderr)
    results = read_results(store)
    write_page(out / "speed.md", results)
    write_plots(out / "images", all_figures(results))
    print(headline_table(all_figures(results)))


if __name__ == "__main__":
    run_command(main)
