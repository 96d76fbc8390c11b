"""Continue a prompt. The prompt is printed first."""

import argparse

from urchin.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser, checkpoint=True)
    parser.add_argument("--prompt", default="", metavar="TEXT", help="the text to continue (default: none)")
    parser.add_argument("--tokens", type=options.positive_int, default=100, metavar="N", help="how many (default: 100)")
    parser.add_argument("--seed", type=options.seed, default=0, metavar="S", help="the random seed (default: 0)")
    parser.add_argument("--temperature", type=float, default=1.0, help="0 takes the likeliest token (default: 1)")
    parser.add_argument("--top-k", type=options.positive_int, metavar="K", help="draw from the K likeliest tokens")
    parser.add_argument(
        "--top-p",
        type=float,
        default=1.0,
        metavar="P",
        help="draw from the likeliest tokens that hold this probability",
    )


def run(args: argparse.Namespace) -> None:
    import urchin
    from urchin.inference.generation import Sampling

    sampling = Sampling(args.temperature, args.top_k, args.top_p)
    model = urchin.load(args.run, args.checkpoint)
    unprinted = args.prompt
    for text in model.generate_stream(args.prompt, args.tokens, sampling, args.seed):
        print(unprinted + text, end="", flush=True)
        unprinted = ""
    print()
