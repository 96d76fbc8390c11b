"""The options of every command that trains a language model."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from urchin.cli import options

if TYPE_CHECKING:
    from urchin.experiments.presets import TrainConfig
    from urchin.runs.folder import Run
    from urchin.training import Placement

PRESET_NAMES = ("paper", "tuned", "flagship", "spikegpt", "rwkv", "transformer", "gru")


def add_training(parser: argparse.ArgumentParser) -> None:
    """The options that `config_of` and `placement_of` read."""
    add = parser.add_argument_group("training").add_argument
    add("--preset", choices=PRESET_NAMES, default="tuned", help="the model and how it trains (default: tuned)")
    add(
        "--mode",
        choices=("serial", "parallel", "fused"),
        help="how regions run in training; fused needs a GPU (default: the preset's)",
    )
    add("--loss", choices=("exact", "sampled"), help="the training loss; reported losses are exact with either")
    add("--epochs", type=options.positive_float, metavar="E", help="passes over the text (default: 10)")
    add("--tokens", type=options.positive_int, metavar="N", help="train on N tokens instead, with a schedule that long")
    add("--seed", type=options.seed, metavar="S", help="the random seed (default: 0)")
    options.add_settings(parser, "model.region.neurons=256")
    add("--devices", type=options.positive_int, metavar="D", help="split each batch over D devices (default: 1)")
    add(
        "--distributed",
        action="store_true",
        help="join the other hosts of a cluster job through jax.distributed, and use all their devices",
    )


def config_of(args: argparse.Namespace, defaults: dict[str, Any] | None = None) -> "TrainConfig":
    """The preset, changed by `defaults` and then by the options."""
    from urchin.experiments.presets import PRESETS

    named = {
        "objective.mode": args.mode,
        "objective.loss": args.loss,
        "epochs": args.epochs,
        "tokens": args.tokens,
        "seed": args.seed,
    }
    given = {name: value for name, value in named.items() if value is not None}
    return PRESETS[args.preset].with_settings((defaults or {}) | given | dict(args.set))


def placement_of(args: argparse.Namespace) -> "Placement":
    """The devices that the options ask for. Call it before JAX computes anything."""
    import jax

    if args.distributed:
        jax.distributed.initialize()

    from urchin.training import Placement

    return Placement(args.devices or (jax.device_count() if args.distributed else 1))


def finish(run: "Run", evaluate: Callable[[Path, Path], object], data: Path | None) -> None:
    """On the first host: evaluate the run if there is `data`, write its report, and print its main figures."""
    from urchin.analysis.report import write_report
    from urchin.training.devices import is_first_host

    if not is_first_host():
        return
    if data:
        print(evaluate(run.path, data), end="\n\n")
    write_report(run)
    summary = run.summary()
    lossy = "" if summary["lossless_tokenizer"] else " (flattered by a lossy tokenizer)"
    print(
        f"Dev text: {summary['dev_bits_per_byte']:.4f} bits per byte{lossy}, "
        f"{summary['dev_nats_per_token']:.4f} nats per token.\n"
        f"{summary['parameters']:,} parameters, {summary['tokens']:,} tokens "
        f"at {summary['tokens_per_second']:,.0f} a second.",
        *summary["notes"],
        f"The run is in {run.path}. Open report.html there.",
        sep="\n",
    )
