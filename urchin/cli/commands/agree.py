from pathlib import Path

import urchin
from urchin.cli.options import Count, Json, Names, Run, print_json

_MOST_LISTED = 20


def main(run: Run, /, *, data: Path, tasks: Names | None = None, sweeps: Count = 24, json: Json = False) -> None:
    """Compare a run's predictions in the parallel and serial modes, item by item.

    The parallel mode runs twice: until it converges, and for a fixed count of sweeps. Each differing item is explained.

    Args:
        data: The folder that holds full_eval/.
        tasks: Ranking tasks of any track, and `finetuned`. By default, that and the tasks of the run's own track.
        sweeps: The fixed count.
    """
    from urchin.babylm.agreement import compare_modes

    totals = {}
    for label, found in compare_modes(urchin.load(run), data, tasks, sweeps).items():
        predictions = sum(task.predictions for task in found.values())
        differing = sum(len(task.differences) for task in found.values())
        percent = 100 * differing / predictions
        totals[label] = {"predictions": predictions, "differing": differing, "percent": percent, "tasks": found}
        if json:
            continue
        print(f"{label}: {differing:,} of {predictions:,} predictions differ from the serial mode's ({percent:.4f}%)")
        for name, task in found.items():
            print(f"  {name}: {len(task.differences):,} of {task.predictions:,}; scores moved in {task.moved:,}")
            for difference in task.differences[:_MOST_LISTED]:
                print(f"    item {difference.item}: {difference.cause}")
            if len(task.differences) > _MOST_LISTED:
                print("    --json lists the rest")
    if json:
        print_json(totals)
