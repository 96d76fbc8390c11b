"""Gather a BabyLM entry: the model folder, its checkpoints and the leaderboard's files.

It scores whatever is not scored yet, and lists what is missing. Nothing is sent anywhere without --push.
"""

import argparse
from pathlib import Path

from urchin.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument("--data", type=Path, metavar="DIR", required=True, help="the folder that holds full_eval/")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", required=True, help="a new folder, or an earlier entry of this run"
    )
    parser.add_argument(
        "--push",
        metavar="REPO",
        help="publish main and every chck_* branch to this Hugging Face repository, OWNER/NAME",
    )
    parser.add_argument(
        "--no-finetune", action="store_true", help="take only the (Super)GLUE tasks that are already fine-tuned"
    )


def run(args: argparse.Namespace) -> None:
    from urchin.experiments.submit import gather_entry
    from urchin.export.publish import push, require_login

    if args.push is not None:
        require_login(args.push)
    entry = gather_entry(args.run, args.data, args.out, finetune=not args.no_finetune)
    print(entry.table, end="\n\n")
    print("The entry is not complete:" if entry.problems else "The entry is complete.")
    for problem in entry.problems:
        print(f"- {problem}")
    print(f"\nThe model: {entry.model}\nFor the leaderboard: {', '.join(map(str, entry.files))}", flush=True)
    if args.push is None:
        print("Nothing was pushed. Edit the model's README.md, then repeat this command with --push OWNER/NAME.")
    else:
        print(f"Pushed {len(push(entry.model, args.push))} branches to {args.push}.")
