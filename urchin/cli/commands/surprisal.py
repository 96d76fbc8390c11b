import sys
from pathlib import Path

import urchin
from urchin.cli.options import Checkpoint, ModeOptions, Names, Run
from urchin.errors import UrchinError


def main(
    run: Run,
    stimuli: Path,
    /,
    *,
    out: Path,
    checkpoint: Checkpoint = None,
    sentences: str | None = None,
    regions: str | None = None,
    item: Names | None = None,
    no_spaces: bool = False,
    mode: ModeOptions = ModeOptions(),
) -> None:
    """Write the surprisal in bits of each word or region of your stimuli.

    Each item starts from a fresh state. `surprisal` has the word-boundary correction, and `surprisal_plain` is the sum
    over the word's tokens. The input's own columns are kept.

    Args:
        stimuli: A .txt file with a sentence a line, or a CSV, TSV or JSONL table.
        out: The CSV file to write.
        sentences: The column with a whole item in each row.
        regions: Or the column with one word or region in each row.
        item: The columns that tell one item from the next.
        no_spaces: Join the words without spaces, as in Chinese.
    """
    from urchin.evaluation.stimuli import read_stimuli
    from urchin.evaluation.surprisal import region_surprisals

    if sentences and regions:
        raise UrchinError("Give --sentences or --regions, not both.")
    table = read_stimuli(stimuli, sentences, regions, item or ())
    if out.exists() and out.samefile(stimuli):
        raise UrchinError(f"{out} holds the stimuli themselves. Choose another --out.")
    if out.is_file() and out.suffix.lower() != ".csv" and not out.is_relative_to("/dev"):
        raise UrchinError(f"{out} exists and is not a table. Give --out a file name that ends in .csv.")
    lm, joiner = urchin.load(run, checkpoint), "" if no_spaces else " "
    print(f"Read {len(table.items):,} items: {table.layout}.", file=sys.stderr)
    table.write(out, region_surprisals(lm.model, lm.tokenizer, table.items, mode.build(), joiner))
    print(f"Wrote {len(table.rows):,} rows to {out}.", file=sys.stderr)
