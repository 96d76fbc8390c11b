"""Train a spiking language model for BabyLM's Strict-Small or Strict track, evaluate it, and write a report."""

import argparse

from urchin.cli import run_command
from urchin.cli.strict import add_recipe
from urchin.cli.training import config_of, finish, placement_of
from urchin.evaluation.tasks import require_data
from urchin.experiments.evaluation import evaluate_run
from urchin.experiments.strict import DEMO_SETTINGS, train_strict


def main(args: argparse.Namespace) -> None:
    """The whole experiment. The same command again resumes it."""
    placement, config = placement_of(args), config_of(args, DEMO_SETTINGS if args.demo else None)
    if args.eval_data:
        require_data(args.eval_data)  # a wrong path should show before training, not after it

    # Dev text is set aside, a tokenizer learns the rest, then the model does. Checkpoints are kept by words seen.
    run = train_strict(args.out, config, args.track, args.data, args.dev, args.demo, args.tokenizer, placement)

    # Every task that has data, beside the published baselines, and the submission file.
    finish(run, evaluate_run, args.eval_data)


if __name__ == "__main__":
    run_command(add_recipe, main, __doc__)
