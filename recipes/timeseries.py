"""Train a spiking classifier on a problem from the UEA or UCR archive, and write a report."""

import argparse
from pathlib import Path

from urchin.cli import options, run_command
from urchin.data.timeseries import read_problem
from urchin.experiments.timeseries import ClassifierConfig, run_paper_protocol, train_classifier


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The problem, the folder and the settings."""
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="DIR", help="the folder of NAME_TRAIN.ts and NAME_TEST.ts")
    add("--out", type=Path, metavar="RUN", help="the run folder (default: runs/NAME)")
    add(
        "--protocol",
        choices=("archive", "paper"),
        default="archive",
        help="the archive's own split (the default), or the paper's: pool, split 70/15/15, and repeat for five seeds",
    )
    add("--seed", type=options.seed, default=0, metavar="S", help="the random seed (default: 0)")
    options.add_settings(parser, "model.region.neurons=64")


def main(args: argparse.Namespace) -> None:
    """The whole experiment. The same command again resumes it."""
    config = ClassifierConfig().with_settings({"seed": args.seed} | dict(args.set))
    train, test = read_problem(args.data)
    out = args.out or Path("runs", args.data.resolve().name)

    # The model and its scaling see only training cases. The test cases are scored once, at the end.
    if args.protocol == "paper":
        run = run_paper_protocol(out, train + test, config)
    else:
        run = train_classifier(out, train, test, config)

    summary = run.summary()
    spread = f" ± {summary['test_accuracy_sd']:.1f}" if args.protocol == "paper" else ""
    print(f"Test accuracy: {summary['test_accuracy']:.1f}{spread}%, with {summary['parameters']:,} parameters.")
    print(*summary["notes"], f"The run is in {run.path}. Open report.html there.", sep="\n")


if __name__ == "__main__":
    run_command(add_arguments, main, __doc__)
