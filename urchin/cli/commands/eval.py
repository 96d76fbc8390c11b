"""Score a run on the BabyLM tasks, or on your own minimal pairs.

Scores and a CSV of each task's items are stored in RUN/evaluation/, and are reused while the weights and the data
stay the same.
"""

import argparse
import sys
from pathlib import Path

from urchin.cli import options
from urchin.errors import UrchinError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    parser.add_argument("run", type=Path, nargs="?", metavar="RUN", help="a run folder; --download alone needs none")
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder that holds full_eval/")
    parser.add_argument(
        "--tasks",
        type=options.comma_separated,
        metavar="A,B",
        help="blimp, blimp_supplement, ewok, entity_tracking_filtered, comps, global_piqa_parallel, "
        "global_piqa_nonparallel, reading (by default, all of those), aoa, glue (which fine-tunes), or all",
    )
    parser.add_argument("--fast", action="store_true", help="use the small suite meant for checkpoints")
    parser.add_argument("--download", action="store_true", help="first fetch the official data that DIR lacks")
    parser.add_argument("--ewok-words", type=Path, metavar="FILE", help="for --download, a copy of EWoK's vocab.txt")
    parser.add_argument(
        "--pairs", type=Path, nargs="+", metavar="PATH", help="minimal pairs: .jsonl, .csv, .tsv or .txt, or a folder"
    )
    parser.add_argument("--first", choices=("good", "bad"), help="which sentence of a pair comes first in a .txt file")
    parser.add_argument("--checkpoint", help="use this checkpoint, such as chck_10M, not the final weights")
    parser.add_argument("--out", type=Path, metavar="DIR", help="store the results here, not in RUN/evaluation/")
    options.add_mode(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from urchin.evaluation.results import Results
    from urchin.evaluation.tasks import ALL_TASKS
    from urchin.experiments.evaluation import evaluate_pairs, evaluate_tasks

    if args.data is None and (args.tasks or args.fast or args.download or not args.pairs):
        raise UrchinError("Name the folder that holds full_eval/ with --data DIR, or your own pairs with --pairs PATH.")
    if args.download and args.data:
        _download(args.data, args.ewok_words, strict=args.run is None)
    if args.run is None:
        if args.download:
            return
        raise UrchinError("Name the run to score: urchin eval RUN ...")
    shared, results = {"checkpoint": args.checkpoint, "mode": options.mode_of(args), "out": args.out}, Results({})
    if args.pairs:
        results = evaluate_pairs(args.run, args.pairs, args.first, **shared)
    if args.data:
        tasks = ALL_TASKS if args.tasks == ["all"] else args.tasks
        official = evaluate_tasks(args.run, args.data, tasks, fast=args.fast, whole_table=not tasks, **shared)
        results = Results(official.scores | results.scores, official.remarks)
    if args.json:
        options.print_json(results.scores)
    else:
        print(results)


def _download(data: Path, ewok_words: Path | None, strict: bool) -> None:
    from urchin.evaluation.download import download_evaluation_data

    failures = [f"{part}: {reason}" for part, reason in download_evaluation_data(data, ewok_words).items()]
    if failures and strict:
        raise UrchinError("\n".join([f"{data} still lacks some data.", *failures]))
    print("\n".join(failures) or f"The evaluation data is in {data}.", file=sys.stderr)
