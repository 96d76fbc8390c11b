"""Label new text with a model that `urchin finetune` or the Multilingual suite stored."""

import argparse

from urchin.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    options.add_run(parser)
    parser.add_argument("task", metavar="TASK", help="the task's name, such as rte")
    parser.add_argument("texts", nargs="+", metavar="TEXT", help="one text, the two of a pair, or a tagger's words")
    options.add_mode(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from scipy.special import softmax

    from urchin.evaluation.finetuning.store import load_finetuned

    tuned, mode = load_finetuned(args.run, args.task), options.mode_of(args)
    if tuned.texts:
        logits = tuned.logits([args.texts], mode)[0]
        answer = {
            "label": tuned.classes[logits.argmax()],
            "probabilities": dict(zip(tuned.classes, softmax(logits).tolist(), strict=True)),
        }
        text = answer["label"]
    else:
        words = " ".join(args.texts).split()
        answer = {"words": words, "labels": tuned.tag([words], mode)[0]}
        text = "\n".join(map("\t".join, zip(*answer.values(), strict=True)))
    if args.json:
        options.print_json(answer)
    else:
        print(text)
