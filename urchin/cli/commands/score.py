"""Score text exactly, in bits per byte and nats per token."""

import argparse
from pathlib import Path

from urchin.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser, checkpoint=True)
    parser.add_argument("path", type=Path, metavar="PATH", help="a text file, gzipped or not, or a folder of them")
    options.add_mode(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    import urchin

    score = urchin.load(args.run, args.checkpoint).score(args.path, options.mode_of(args))
    if args.json:
        return options.print_json(score)
    print(
        f"{score.bits_per_byte:.4f} bits per byte, {score.nats_per_token:.4f} nats per token, {score.tokens:,} tokens"
    )
    if len(score.files) > 1:
        print(*(f"  {bits:.4f}  {name}" for name, bits in score.files.items()), sep="\n")
    if score.sweeps:
        ending = f"{score.unsettled_spikes:,} spikes had not settled" if score.unsettled_spikes else "settled"
        print(f"At most {score.sweeps} sweeps for 256 tokens: {ending}.")
    if not score.lossless:
        print("This tokenizer alters some text, which flatters bits per byte.")
