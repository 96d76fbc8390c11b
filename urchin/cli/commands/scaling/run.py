import sys
from pathlib import Path

from urchin.cli.commands.scaling import StudyOptions, Whole, print_fit
from urchin.cli.options import Count, Json, print_json


def main(
    *,
    options: StudyOptions = StudyOptions(),
    out: Path = Path("runs/scaling"),
    cell: Whole | None = None,
    devices: Count = 1,
    json: Json = False,
) -> None:
    """Train the pilot, the grid and the held-back runs, then fit. Repeat the command to resume.

    Args:
        out: The study's folder.
        cell: Train only this cell of the plan, for a job array.
        devices: Share each batch among this many.
    """
    from urchin.scaling.folder import open_study, prepare_text
    from urchin.training import Placement

    placement, study = Placement(devices), options.build()
    text = prepare_text(study, options.data, options.dev, options.tokenizer, out)
    folder = open_study(out, study, text, placement)
    if cell is not None:
        folder.train_cell(cell)
        return print_json({"cell": cell}) if json else None
    folder.train_pilots()
    folder.train_grids()
    folder.train_held_back()
    (print_json if json else print_fit)(folder.report())
    print(f"The report is {out / 'report.html'}.", file=sys.stderr)
