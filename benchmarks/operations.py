"""What trained runs score and what a token costs them, on the half of the dev text that no setting was chosen on."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

import urchin
from benchmarks.report import mean_and_deviation, table
from urchin.analysis.activity import sample_windows
from urchin.analysis.operations import count_operations
from urchin.cli import run_command
from urchin.data.cache import tokenize
from urchin.data.corpus import Corpus
from urchin.models import count_parameters

HEADER = ("Model", "Runs", "Parameters", "Additions", "Multiply-adds", "Elementwise", "Nats a token", "Bits a byte")


def measured(lm: urchin.TextModel, text: Corpus) -> tuple[float, ...]:
    """The figures of `HEADER`, from the parameters on."""
    score, cost = lm.score(text), count_operations(lm.stored, *sample_windows(tokenize(text, lm.tokenizer)))
    sizes = count_parameters(lm.model), cost.effective_acs, cost.effective_macs, cost.elementwise
    return *sizes, score.nats_per_token, score.bits_per_byte


def main(*runs: str, dev: Path, choosing: bool = False) -> None:
    """Print a table with a row for each label.

    Args:
        runs: Each as LABEL=RUN. Runs of one label are seeds of one model.
        dev: The dev text.
        choosing: Score the half of it that is for choosing settings.
    """
    text, found = urchin.open_corpus(dev).halve()[not choosing], defaultdict(list)
    for label, _, run in (given.rpartition("=") for given in runs):
        found[label or run].append(measured(urchin.load(run), text))
    rows = []
    for label, seeds in found.items():
        *sizes, nats, bits = zip(*seeds, strict=True)
        losses = mean_and_deviation(nats, 3), mean_and_deviation(bits, 4)
        rows.append([label, str(len(seeds)), *(f"{fmean(size):,.0f}" for size in sizes), *losses])
    print(table(HEADER, rows))


if __name__ == "__main__":
    run_command(main)
