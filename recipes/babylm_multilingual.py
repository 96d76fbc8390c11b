"""Train one model on English, Dutch and Chinese under the BabyLM Multilingual track's rules, and evaluate it."""

import argparse

from urchin.cli import run_command
from urchin.cli.multilingual import add_recipe
from urchin.cli.training import config_of, finish, placement_of
from urchin.data.tokenizer import load_tokenizer
from urchin.experiments.multilingual import evaluate_multilingual, mix_text, require_suite, train_multilingual


def main(args: argparse.Namespace) -> None:
    """The whole experiment."""
    placement, config = placement_of(args), config_of(args)
    suite = args.eval_data and require_suite(args.eval_data)

    # Each language gets its share of the budget, and a word costs one over its language's byte premium.
    text = mix_text(args.data, args.shares, args.words)

    # One tokenizer learns the mix, then the model does. Checkpoints are kept by words seen.
    tokenizer = args.tokenizer and load_tokenizer(args.tokenizer)
    run = train_multilingual(args.out, text, config, tokenizer, placement)

    # Zero-shot ranking, MECO, fine-tuning and tagging, then the two submission files.
    finish(run, evaluate_multilingual, suite)


if __name__ == "__main__":
    run_command(add_recipe, main, __doc__)
