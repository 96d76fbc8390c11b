"""Language models side by side at equal tokens: the presets and their ablations, or each mechanism on and off.

Settings are chosen on one half of the dev text and reported on the other. Finished runs in --out are not repeated.
"""

import argparse
import hashlib
import math
from pathlib import Path
from statistics import fmean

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
from urchin.models import count

TUNED, FLAGSHIP = urchin.PRESETS["tuned"], urchin.PRESETS["flagship"]

ROWS = {
    "presets": {
        "tuned": TUNED,
        "flagship": FLAGSHIP,
        "flagship without lateral weights": FLAGSHIP.with_settings({"model.lateral": False}),
        "gru": urchin.PRESETS["gru"],
    },
    "mechanisms": {name: TUNED.with_settings(settings) for name, settings in MECHANISMS.items()},
}
HEADER = "Model", "Parameters", "FLOPs a token", "Nats a token", "Bits a byte", "Rate", "Sweeps", "Tokens a second"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", choices=ROWS, help="what to compare")
    add("--data", type=Path, required=True, metavar="PATH", help="the training text")
    add("--dev", type=Path, required=True, metavar="PATH", help="the dev text")
    add("--tokens", type=options.positive_int, default=2_000_000, help="for each run (default: 2000000)")
    add("--seeds", type=options.positive_int, default=1, help="runs for each row (default: 1)")
    add("--only", nargs="+", metavar="NAME", help="these rows alone; `4-gram` is one, and reads all the training text")
    add("--choosing", action="store_true", help="score the half of the dev text that is for choosing settings")
    add("--dev-words", type=options.positive_int, default=60_000, help="the most to score (default: 60000)")
    add("--out", type=Path, default=Path("runs/quality"), help="where the runs go (default: runs/quality)")
    options.add_settings(parser, "optimiser.rate=0.01")


def neural_row(folder: Path, config: urchin.TrainConfig, seeds: int, train: Corpus, dev: Corpus) -> list[str]:
    """The figures of `HEADER` but the speed. FLOPs are the exact loss's; rates and sweeps are means over regions."""
    runs = [
        urchin.train_language_model(folder / str(seed), train, dev, config.with_settings({"seed": seed})).summary()
        for seed in range(seeds)
    ]
    size, regions = count(config.model), [region for run in runs for region in run["activity"]]
    return [
        f"{size.total:,}",
        f"{size.flops_per_token / 1e6:.1f}M",
        *(mean_and_deviation([run[name] for run in runs], 3) for name in ("dev_nats_per_token", "dev_bits_per_byte")),
        f"{fmean(region['mean_rate'] for region in regions):.2f}" if regions else "",
        f"{fmean(region['mean_sweeps'] for region in regions):.1f}" if regions else "",
    ]


def ngram_row(train: Corpus, dev: Corpus) -> list[str]:
    """The same for a Kneser-Ney 4-gram over the same tokens."""
    tokenizer = train_tokenizer(train, TUNED.model.vocab_size)
    known, new = (tokenize(text, tokenizer) for text in (train, dev))
    losses = kneser_ney_losses(*(stream.window(0, len(stream))[1] for stream in (known, new)), tokenizer.vocab_size)
    bits = losses.sum() / math.log(2) / sum(file.bytes for file in new.files)
    return ["", "", f"{losses.mean():.3f}", f"{bits:.3f}", "", ""]


def run(args: argparse.Namespace) -> None:
    train, known, rows = urchin.open_corpus(args.data), ROWS[args.table], []
    dev = urchin.open_corpus(args.dev).halve()[not args.choosing].trim(args.dev_words)
    if unknown := set(args.only or ()) - {*known, "4-gram"}:
        raise urchin.UrchinError(f"There is no row {min(unknown)!r}. Choose among: {', '.join(known)}, 4-gram.")
    steps = {}
    for name in args.only or known:
        if name == "4-gram":
            rows.append([name, *ngram_row(train, dev)])
            continue
        config = known[name].with_settings({"tokens": args.tokens} | dict(args.set))
        folder = (
            args.out
            / hashlib.sha256(msgspec.json.encode([config, train.fingerprint, dev.fingerprint])).hexdigest()[:12]
        )
        rows.append([name, *neural_row(folder, config, args.seeds, train, dev)])
        steps[name] = training(config, Size(0, config.model.vocab_size, config.batch_size, config.length))
    speeds = {figure.name: f"{round(figure.value, -2):,.0f}" for figure in rates("training", steps, repeats=3)}
    print(table(HEADER, [[*row, speeds.get(row[0], "")] for row in rows]))


if __name__ == "__main__":
    run_command(add_arguments, run, __doc__)
