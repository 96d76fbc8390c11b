"""Train for the BabyLM Multilingual track (English, Dutch and Chinese), or score a run on its suite."""

import argparse
from pathlib import Path

from urchin.cli import options
from urchin.cli.multilingual import add_recipe
from urchin.cli.training import config_of, finish, placement_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    steps = parser.add_subparsers(dest="step", metavar="STEP", required=True)
    about = "mix the languages under the budget, and train a tokenizer and a model"
    add_recipe(steps.add_parser("train", help=about, description=about))
    about = "score and fine-tune a run on every task that has data, and write the submission files"
    scoring = steps.add_parser("eval", help=about, description=about)
    options.add_run(scoring)
    scoring.add_argument("--data", type=Path, required=True, metavar="DIR", help="the folder that holds multilingual/")
    scoring.add_argument(
        "--tasks",
        type=options.comma_separated,
        metavar="A,B",
        help="only these, such as zhoblimp,sib200_nl,pos,meco_l1_en",
    )
    options.add_mode(scoring)
    options.add_json(scoring)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    (_train if args.step == "train" else _evaluate)(args)


def _train(args: argparse.Namespace) -> None:
    from urchin.data.tokenizer import load_tokenizer
    from urchin.experiments import multilingual

    placement, config = placement_of(args), config_of(args)
    suite = args.eval_data and multilingual.require_suite(args.eval_data)
    text = multilingual.mix_text(args.data, args.shares, args.words)
    tokenizer = args.tokenizer and load_tokenizer(args.tokenizer)
    trained = multilingual.train_multilingual(args.out, text, config, tokenizer, placement)
    finish(trained, multilingual.evaluate_multilingual, suite)


def _evaluate(args: argparse.Namespace) -> None:
    from urchin.experiments.multilingual import evaluate_multilingual

    results = evaluate_multilingual(args.run, args.data, args.tasks, options.mode_of(args))
    if args.json:
        options.print_json(results.scores)
    else:
        print(results)
