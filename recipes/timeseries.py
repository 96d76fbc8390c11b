"""Train a spiking classifier on a problem from the UEA or UCR archive, and write a report."""

from pathlib import Path
from typing import Literal

from urchin.cli import run_command
from urchin.cli.options import Seed, Settings
from urchin.data.timeseries import read_problem
from urchin.experiments.timeseries import ClassifierConfig, run_paper_protocol, train_classifier


def main(
    *,
    data: Path,
    out: Path | None = None,
    protocol: Literal["archive", "paper"] = "archive",
    seed: Seed = 0,
    settings: Settings = None,
) -> None:
    """Train a spiking classifier on a problem from the UEA or UCR archive. The same command again resumes it.

    Args:
        data: The folder of NAME_TRAIN.ts and NAME_TEST.ts.
        out: The run folder. By default, runs/NAME.
        protocol: The archive's own split, or the paper's: pool, split 70/15/15, and repeat for five seeds.
        seed: The random seed.
    """
    config = ClassifierConfig().with_settings({"seed": seed} | (settings or {}))
    train, test = read_problem(data)
    out = out or Path("runs", data.resolve().name)

    # The model and its scaling see only training cases. The test cases are scored once, at the end.
    if protocol == "paper":
        run = run_paper_protocol(out, train + test, config)
    else:
        run = train_classifier(out, train, test, config)

    summary = run.summary()
    spread = f" ± {summary['test_accuracy_sd']:.1f}" if protocol == "paper" else ""
    print(f"Test accuracy: {summary['test_accuracy']:.1f}{spread}%, with {summary['parameters']:,} parameters.")
    print(*summary["notes"], f"The run is in {run.path}. Open report.html there.", sep="\n")


if __name__ == "__main__":
    run_command(main)
