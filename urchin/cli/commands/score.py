from pathlib import Path

import urchin
from urchin.cli.options import Checkpoint, Json, ModeOptions, Run, print_json


def main(
    run: Run, path: Path, /, *, checkpoint: Checkpoint = None, mode: ModeOptions = ModeOptions(), json: Json = False
) -> None:
    """Score text exactly, in bits per byte and nats per token.

    Args:
        path: A text file, gzipped or not, or a folder of them.
    """
    score = urchin.load(run, checkpoint).score(path, mode.build())
    if json:
        return print_json(score)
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
