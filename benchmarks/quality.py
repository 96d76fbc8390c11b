"""Language models side by side at equal tokens: the presets and their ablations, or each mechanism on and off.

Settings are chosen on one half of the dev text and reported on the other. Finished runs in --out are not repeated.
"""

import hashlib
import math
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter

import urchin
from benchmarks.library import training
from benchmarks.mechanisms import MECHANISMS
from benchmarks.ngram import kneser_ney_losses
from benchmarks.report import mean_and_deviation, table
from benchmarks.results import rates
from benchmarks.workloads import Size
from urchin.cli import run_command
from urchin.cli.options import Count, Positive, Settings
from urchin.data.cache import tokenize
from urchin.data.corpus import Corpus
from urchin.data.tokenizer_training import train_tokenizer
from urchin.models import count
from urchin.runs.files import read_json

TUNED, FLAGSHIP = (urchin.PRESETS[name] for name in ("tuned", "flagship"))
NO_SPIKES = {"model.lateral": False, "model.cells": 0}

ABLATIONS = {
    "no lateral weights": NO_SPIKES,
    "no lateral weights, same size": NO_SPIKES | {"model.feed_forward": 648},
    "no Hebbian synapses": {"model.cells": 0},
    "no recurrent synapses": {"model.lateral": False},
    "spikes reach the shunt too": {"model.reach": 2},
    "no feed-forward layers": {"model.feed_forward": 0},
    "one region": {"model.depth": 1},
    "two regions of 256": {"model.neurons": 256, "model.last_neurons": 256},
    "firing rates 0.1 to 0.2": {"objective.rate_band": [0.1, 0.2]},
    "AdamW": {"optimiser.muon": None, "optimiser.rate": 0.01},
}
ROWS = {
    "presets": urchin.PRESETS | {name: FLAGSHIP.with_settings(settings) for name, settings in ABLATIONS.items()},
    "mechanisms": {name: TUNED.with_settings(settings) for name, settings in MECHANISMS.items()},
}
HEADER = (
    "Model",
    "Parameters",
    "Training FLOPs",
    "Nats a token",
    "Bits a byte",
    "Rate",
    "Mean sweeps",
    "Most sweeps",
    "Tokens a second here",
    "Minutes here",
)


def summary_of(out: Path, config: urchin.TrainConfig, train: Corpus, dev: Corpus) -> dict[str, Any]:
    """Train, unless `out` has this run's summary, which another machine may have made."""
    folder = out / hashlib.sha256(msgspec.json.encode([config, train.fingerprint, dev.fingerprint])).hexdigest()[:12]
    if not (folder / "summary.json").exists():
        urchin.train_language_model(folder, train, dev, config)
    return read_json(folder / "summary.json")


def neural_row(config: urchin.TrainConfig, runs: list[dict[str, Any]]) -> list[str]:
    """The figures of `HEADER` but the speed. FLOPs are the exact loss's."""
    size, regions = (
        count(config.model, config.objective.sweeps or 1),
        [part for run in runs for part in run["activity"]],
    )
    return [
        f"{size.total:,}",
        f"{size.flops_per_token * runs[0]['tokens']:.1e}",
        *(mean_and_deviation([run[name] for run in runs], 3) for name in ("dev_nats_per_token", "dev_bits_per_byte")),
        f"{fmean(region['mean_rate'] for region in regions):.2f}" if regions else "",
        f"{fmean(region['mean_sweeps'] for region in regions):.1f}" if regions else "",
        str(max((region["max_sweeps"] for region in regions), default="")),
    ]


def ngram_row(train: Corpus, dev: Corpus) -> list[str]:
    """The same for a Kneser-Ney 4-gram over the same tokens."""
    tokenizer = train_tokenizer(train, TUNED.model.vocab_size)
    known, new = (tokenize(text, tokenizer) for text in (train, dev))
    losses = kneser_ney_losses(*(stream.window(0, len(stream))[1] for stream in (known, new)), tokenizer.vocab_size)
    bits = losses.sum() / math.log(2) / sum(file.bytes for file in new.files)
    return ["", "", f"{losses.mean():.3f}", f"{bits:.3f}", "", "", ""]


def main(
    compared: Annotated[str, Parameter(choices=list(ROWS))],
    /,
    *,
    data: Path,
    dev: Path,
    tokens: Count = 2_000_000,
    epochs: Positive | None = None,
    untimed: bool = False,
    seeds: Count = 1,
    only: Annotated[list[str] | None, Parameter(consume_multiple=1)] = None,
    choosing: bool = False,
    dev_words: Count = 60_000,
    out: Path = Path("runs/quality"),
    settings: Settings = None,
) -> None:
    """Compare models or settings by their dev loss.

    Args:
        compared: What to compare.
        data: The training text.
        dev: The dev text.
        tokens: For each run.
        epochs: For each run, in place of --tokens.
        untimed: Do not time each row's steps on this machine.
        seeds: Runs for each row.
        only: These rows alone. `4-gram` is one, and reads all the training text.
        choosing: Score the half of the dev text that is for choosing settings.
        dev_words: The most to score.
        out: Where the runs go.
    """
    train, known, rows = urchin.open_corpus(data), ROWS[compared], []
    held_out = urchin.open_corpus(dev).halve()[not choosing].trim(dev_words)
    if unknown := set(only or ()) - {*known, "4-gram"}:
        raise urchin.UrchinError(f"There is no row {min(unknown)!r}. Choose among: {', '.join(known)}, 4-gram.")
    length = {"epochs": epochs} if epochs else {"tokens": tokens}
    steps, trained = {}, {}
    for name in only or known:
        if name == "4-gram":
            rows.append([name, *ngram_row(train, held_out)])
            continue
        config = known[name].with_settings(length | (settings or {}))
        runs = [summary_of(out, config.with_settings({"seed": n}), train, held_out) for n in range(seeds)]
        rows.append([name, *neural_row(config, runs)])
        if not untimed:
            steps[name] = training(config, Size(0, config.model.vocab_size, config.batch_size, config.length))
            trained[name] = runs[0]["tokens"]
    speeds = {
        timed.name: [f"{round(timed.value, -2):,.0f}", f"{trained[timed.name] / timed.value / 60:.1f}"]
        for timed in rates("training", steps, repeats=3)
    }
    print(table(HEADER, [[*row, *speeds.get(row[0], ["", ""])] for row in rows]))


if __name__ == "__main__":
    run_command(main)
