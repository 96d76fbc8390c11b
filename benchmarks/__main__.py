"""Measure the library beside the paper's method and its peers. Writes speed.json and speed.md."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchmarks import commands, convergence, library, one_core, throughput, timing
from benchmarks.report import all_figures, figure_table, headline_table, write_page
from benchmarks.results import Section, describe_machine, read_results, store_section
from benchmarks.setup import Setup
from benchmarks.workloads import Size
from urchin.cli import run_command
from urchin.cli.allocator import keep_freed_memory
from urchin.cli.options import Count
from urchin.errors import UrchinError
from urchin.training.machine import cores

FOR_HEADLINES = {
    "core": throughput.core,
    "training": throughput.training,
    "convergence": convergence.convergence,
    "shortcuts": convergence.shortcuts,
    "flagship": throughput.flagship,
    "transformer": convergence.transformer,
    "one-core": one_core.one_core,
    "startup": commands.startup,
}
SECTIONS = FOR_HEADLINES | {"matmul": throughput.matmul, "grid": throughput.grid, "tasks": commands.tasks}
GROUPS = {"headlines": list(FOR_HEADLINES), "report": []}
QUICK_SIZE = Size(neurons=16, vocab=512, batch=4, length=16)


def main(
    *,
    only: Annotated[list[str] | None, Parameter(consume_multiple=1, choices=[*SECTIONS, *GROUPS])] = None,
    rows: Annotated[list[str] | None, Parameter(consume_multiple=1)] = None,
    data: Path | None = None,
    dev: Path | None = None,
    tokens: Count | None = None,
    repeats: Count | None = None,
    run: Path | None = None,
    cpu_time: bool = False,
    quick: bool = False,
    out: Path = Path("build/benchmark"),
) -> None:
    """Measure the library beside the paper's method and its peers.

    Args:
        only: Measure only these, and keep earlier results for the rest. `report` just writes the page again.
        rows: Of the library's settings and the peers, time only those whose names hold one of these phrases.
        data: The training text. By default, the demo corpus.
        dev: The dev text. By default it is set aside from the training text.
        tokens: For each run that is compared by dev loss. By default, 500,000.
        repeats: Timed turns for each contender. By default, 5.
        run: The trained model for `startup` and `tasks`. By default, `tuned` after a few steps.
        cpu_time: Count CPU time, not the clock's. It suits one core that other work shares.
        quick: Check that it runs, at a size whose figures mean nothing.
        out: The folder for the results.
    """
    keep_freed_memory(any_size=True)  # the peers' dense logits take gigabytes
    if cpu_time:
        if cores() > 1:
            raise UrchinError("--cpu-time would add up every core's time. Pin the command to one, with taskset.")
        timing.clock = timing.cpu_seconds
    out.mkdir(parents=True, exist_ok=True)
    store = out / "speed.json"
    read_results(store)  # so that a damaged file is refused before the work
    size, usual_repeats, usual_tokens = (QUICK_SIZE, 1, 1024) if quick else (library.tuned_size(), 5, 500_000)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["URCHIN_CACHE"] = str(Path(scratch, "cache"))
        repeats, tokens = repeats or usual_repeats, tokens or usual_tokens
        setup = Setup(size, repeats, quick, tokens, data, dev, Path(scratch), tuple(rows or ()), run)
        if data or dev:
            print(f"Training text: {setup.corpora[0].words:,} words.", file=sys.stderr)
        for name in dict.fromkeys(section for asked in only or SECTIONS for section in GROUPS.get(asked, [asked])):
            print(f"Measuring {name}.", file=sys.stderr)
            start = time.perf_counter()
            figures = SECTIONS[name](setup)
            described = f"{size}, up to {setup.repeats} repeats" + ", CPU time" * cpu_time + " (a quick check)" * quick
            store_section(store, name, Section(describe_machine(), described, time.perf_counter() - start, figures))
            print(figure_table(figures), file=sys.stderr)
    results = read_results(store)
    write_page(out / "speed.md", results)
    print(headline_table(all_figures(results)))


if __name__ == "__main__":
    run_command(main)
