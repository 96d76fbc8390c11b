"""Language models side by side at equal tokens: the presets and their ablations, or each mechanism on and off.

Settings are chosen on one half of the dev text and reported on the other. Finished runs in --out are not repeated.
"""

import argparse
import hashlib
import math
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

import urchin
from benchmarks.library import training
from benchmarks.mechanisms import MECHANISMS
from benchmarks.ngram import kneser_ney_losses
from benchmarks.report import mean_and_deviation, table
from benchmarks.results import rates
from benchmarks.workloads import Size
from urchin.cli import options, run_command
from urchin.data.cache import tokenize
from urchin.data.corpus import Corpus
from urchin.data.tokenizer_training import train_tokenizer
from urchin.models import TransformerConfig, count
from urchin.runs.files import read_json

TUNED, FLAGSHIP, GRU = (urchin.PRESETS[name] for name in ("tuned", "flagship", "gru"))
TIED_TRANSFORMER = msgspec.structs.replace(
    GRU, model=TransformerConfig(width=198, depth=2, heads=3, tied=True, precision="bfloat16")
).with_settings({"optimiser.rate": 0.03, "optimiser.weight_decay": 0.1})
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
    "presets": urchin.PRESETS
    | {"tied transformer": TIED_TRANSFORMER}
    | {name: FLAGSHIP.with_settings(settings) for name, settings in ABLATIONS.items()},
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", choices=ROWS, help="what to compare")
    add("--data", type=Path, required=True, metavar="PATH", help="the training text")
    add("--dev", type=Path, required=True, metavar="PATH", help="the dev text")
    add("--tokens", type=options.positive_int, default=2_000_000, help="for each run (default: 2000000)")
    add("--epochs", type=options.positive_float, help="for each run, in place of --tokens")
    add("--untimed", action="store_true", help="do not time each row's steps on this machine")
    add("--seeds", type=options.positive_int, default=1, help="runs for each row (default: 1)")
    add("--only", nargs="+", metavar="NAME", help="these rows alone; `4-gram` is one, and reads all the training text")
    add("--choosing", action="store_true", help="score the half of the dev text that is for choosing settings")
    add("--dev-words", type=options.positive_int, default=60_000, help="the most to score (default: 60000)")
    add("--out", type=Path, default=Path("runs/quality"), help="where the runs go (default: runs/quality)")
    options.add_settings(parser, "optimiser.rate=0.01")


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


def run(args: argparse.Namespace) -> None:
    train, known, rows = urchin.open_corpus(args.data), ROWS[args.table], []
    dev = urchin.open_corpus(args.dev).halve()[not args.choosing].trim(args.dev_words)
    if unknown := set(args.only or ()) - {*known, "4-gram"}:
        raise urchin.UrchinError(f"There is no row {min(unknown)!r}. Choose among: {', '.join(known)}, 4-gram.")
    length = {"epochs": args.epochs} if args.epochs else {"tokens": args.tokens}
    steps, tokens = {}, {}
    for name in args.only or known:
        if name == "4-gram":
            rows.append([name, *ngram_row(train, dev)])
            continue
        config = known[name].with_settings(length | dict(args.set))
        runs = [summary_of(args.out, config.with_settings({"seed": n}), train, dev) for n in range(args.seeds)]
        rows.append([name, *neural_row(config, runs)])
        if not args.untimed:
            steps[name] = training(config, Size(0, config.model.vocab_size, config.batch_size, config.length))
            tokens[name] = runs[0]["tokens"]
    speeds = {
        timed.name: [f"{round(timed.value, -2):,.0f}", f"{tokens[timed.name] / timed.value / 60:.1f}"]
        for timed in rates("training", steps, repeats=3)
    }
    print(table(HEADER, [[*row, *speeds.get(row[0], ["", ""])] for row in rows]))


if __name__ == "__main__":
    run_command(add_arguments, run, __doc__)
