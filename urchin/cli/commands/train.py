"""Train a language model for a BabyLM Strict track. The same command again resumes it."""

import argparse

from urchin.cli.strict import add_recipe
from urchin.cli.training import config_of, finish, placement_of

add_arguments = add_recipe


def run(args: argparse.Namespace) -> None:
    placement = placement_of(args)

    from urchin.evaluation.tasks import require_data
    from urchin.experiments.evaluation import evaluate_run
    from urchin.experiments.strict import DEMO_SETTINGS, train_strict

    config = config_of(args, DEMO_SETTINGS if args.demo else None)
    if args.eval_data:
        require_data(args.eval_data)
    trained = train_strict(args.out, config, args.track, args.data, args.dev, args.demo, args.tokenizer, placement)
    finish(trained, evaluate_run, args.eval_data)
