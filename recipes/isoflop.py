"""How should SpikeGPT, RWKV, a Transformer and URCHIN spend their compute? Run a whole IsoFLOP study.

Repeat the command to resume. `urchin scaling plan`, with the same options, lists the cells and estimates the time.
"""

from pathlib import Path

from urchin.cli import run_command
from urchin.cli.commands.scaling import StudyOptions, print_fit
from urchin.scaling.folder import open_study, prepare_text


def main(*, options: StudyOptions = StudyOptions(), out: Path = Path("runs/isoflop")) -> None:
    """Run a whole IsoFLOP study. The same command again resumes it.

    Args:
        out: The study's folder.
    """
    study = options.build()

    # One tokenizer and one dev text for every cell. A cell that would see text twice is refused before any trains.
    text = prepare_text(study, options.data, options.dev, options.tokenizer, out)
    folder = open_study(out, study, text)

    # A rate that suits only some widths would tilt every profile, so each arm gets its own law first.
    folder.train_pilots()

    # At each budget a wider model sees fewer tokens. Somewhere between the extremes the loss is lowest.
    folder.train_grids()

    # The test of the fitted laws: a larger run whose size and loss are written down before it starts.
    folder.train_held_back()

    print_fit(folder.report())
    print(f"The plots are in {out / 'report.html'}, and the table in {out / 'runs.csv'}.")


if __name__ == "__main__":
    run_command(main)
