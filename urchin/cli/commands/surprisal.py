import sys
from pathlib import Path

import urchin
from urchin.cli.options import Checkpoint, ModeOptions, Names, Run
from urchin.data.atomic import is_stream
from urchin.data.outputs import check_output
from urchin.errors import UrchinError


def main(
    run: Run,
    stimuli: Path,
    /,
    *,
    out: Path,
    entropy: bool = False,
    checkpoint: Checkpoint = None,
    all_checkpoints: bool = False,
    sentences: str | None = None,
    regions: str | None = None,
    item: Names | None = None,
    position: str | None = None,
    no_spaces: bool = False,
    mode: ModeOptions = ModeOptions(),
) -> None:
    """Write the surprisal in bits of each word or region of your stimuli.

    Each item starts from a fresh state. `surprisal` has the word-boundary correction, and `surprisal_plain` is the sum
    over the word's tokens. The input's own columns are kept. A SyntaxGym suite's accuracies are printed.

    Args:
        stimuli: A .txt file with a sentence a line, a CSV, TSV or JSONL table, or SyntaxGym's JSON (file or folder).
        out: The CSV file to write.
        entropy: Add the column `entropy`: of the next token before the word, in bits.
        all_checkpoints: Score every checkpoint and the final weights, and add the column `checkpoint`.
        sentences: The column with a whole item in each row.
        regions: Or the column with one word or region in each row.
        item: The columns that tell one item from the next.
        position: The column that numbers the words or regions of each item.
        no_spaces: Join the words without spaces.
    """
    from urchin.evaluation.stimuli import read_stimuli

    if checkpoint and all_checkpoints:
        raise UrchinError("Give --checkpoint or --all-checkpoints, not both.")
    read = read_stimuli(stimuli, sentences, regions, item or (), position)
    check_output(out, inputs=[stimuli])
    lm, joiner = urchin.load(run, checkpoint), "" if no_spaces else " "
    print(f"Read {len(read.items):,} items: {read.layout}.", file=sys.stderr)
    table = read.score(lm, entropy=entropy, all_checkpoints=all_checkpoints, mode=mode.build(), joiner=joiner)
    table.write(out)
    print(f"Wrote {len(table.columns[read.columns[0]]):,} rows to {out}.", file=sys.stderr)
    for found in table.accuracies:
        name = ", ".join(filter(None, [found.checkpoint, found.suite, f"prediction {found.prediction}"]))
        print(
            f"{name}: {found.accuracy:.1f}% of {found.items} items", file=sys.stderr if is_stream(out) else sys.stdout
        )
