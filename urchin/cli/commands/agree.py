"""Compare a run's predictions in the parallel and serial modes, item by item.

The parallel mode runs twice: until it settles, and for a fixed count of sweeps. Each differing item is explained.
"""

import argparse
from pathlib import Path

from urchin.cli import options

_MOST_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    options.add_run(parser)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="the folder that holds full_eval/")
    parser.add_argument(
        "--tasks",
        type=options.comma_separated,
        metavar="A,B",
        help="ranking tasks of any track, and `finetuned` (default: that, and the tasks of the run's own track)",
    )
    parser.add_argument("--sweeps", type=options.positive_int, default=24, help="the fixed count (default: 24)")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from urchin.experiments.agreement import compare_modes

    totals = {}
    for label, tasks in compare_modes(args.run, args.data, args.tasks, args.sweeps).items():
        predictions = sum(task.predictions for task in tasks.values())
        differing = sum(len(task.differences) for task in tasks.values())
        percent = 100 * differing / predictions
        totals[label] = {"predictions": predictions, "differing": differing, "percent": percent, "tasks": tasks}
        if args.json:
            continue
        print(f"{label}: {differing:,} of {predictions:,} predictions differ from the serial mode's ({percent:.4f}%)")
        for name, task in tasks.items():
            print(f"  {name}: {len(task.differences):,} of {task.predictions:,}; scores moved in {task.moved:,}")
            for difference in task.differences[:_MOST_LISTED]:
                print(f"    item {difference.item}: {difference.cause}")
            if len(task.differences) > _MOST_LISTED:
                print("    --json lists the rest")
    if args.json:
        options.print_json(totals)
