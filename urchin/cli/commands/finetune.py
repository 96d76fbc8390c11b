"""Fine-tune a run on the (Super)GLUE tasks, or on your own labelled texts.

Each task's best epoch is stored in RUN/finetuned/, where `urchin classify` finds it. A finished task is not done
again while the weights, the data and the settings stay the same.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from urchin.cli import options
from urchin.errors import UrchinError

if TYPE_CHECKING:
    from urchin.evaluation.finetuning.tasks import Task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    options.add_run(parser)
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="the folder that holds full_eval/")
    add(
        "--tasks",
        type=options.comma_separated,
        metavar="A,B",
        help="of boolq, mnli, mrpc, multirc, qqp, rte, wsc (default: all)",
    )
    options.add_mode(parser)
    options.add_json(parser)
    add = parser.add_argument_group("your own task, in place of --data").add_argument
    add("--train", type=Path, metavar="FILE", help="the training rows: .jsonl, .csv or .tsv")
    add("--valid", type=Path, metavar="FILE", help="the rows that pick the best epoch and give the score")
    add(
        "--text",
        type=options.comma_separated,
        default=["text"],
        metavar="A[,B]",
        help="one or two columns (default: text)",
    )
    add("--label", default="label", metavar="COLUMN", help="the column of labels (default: label)")
    add("--name", default="own", help="the name to store the task under (default: own)")
    add = parser.add_argument_group("departures from the protocol, which the results record").add_argument
    add("--epochs", type=options.positive_int, metavar="E", help="passes over the data (default: 10, and 30 for wsc)")
    add("--rate", type=options.positive_float, help="the peak learning rate (default: 3e-4)")
    add("--batch-size", type=options.positive_int, metavar="B", help="examples a step (default: 32, or the task's)")
    add("--seed", type=options.seed, metavar="S", help="the random seed (default: 42)")


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    own = args.train or args.valid
    if (args.data or args.tasks or not (args.train and args.valid)) if own else not args.data:
        raise UrchinError("Give either --data DIR, the folder that holds full_eval/, or --train FILE and --valid FILE.")

    from urchin.evaluation.finetuning.table import FineTuningResults
    from urchin.experiments.finetuning import finetune_each, finetune_glue

    given = {name: getattr(args, name) for name in ("epochs", "rate", "batch_size", "seed")}
    mode, settings = options.mode_of(args), {name: value for name, value in given.items() if value is not None}
    if own:
        outcome = finetune_each(args.run, [args.name], lambda _: _own_task(args), mode, settings)
    else:
        outcome = finetune_glue(args.run, args.data, args.tasks, mode, settings)
    if not outcome.results:
        raise UrchinError(f"There is {next(iter(outcome.missing.values()))}.")
    results = FineTuningResults.of(*outcome)
    if args.json:
        options.print_json(results.scores)
    else:
        print(results)


def _own_task(args: argparse.Namespace) -> "Task":
    from urchin.evaluation.finetuning.reading import read_task
    from urchin.experiments.finetuning import OFFICIAL_TASKS

    if args.name.lower() in (*OFFICIAL_TASKS, "glue"):
        raise UrchinError(f"{args.name} is the name of an official task. Choose another --name.")
    return read_task(args.name, args.train, args.valid, args.text, label=args.label)
