import sys
from pathlib import Path

import urchin
from urchin.cli.options import Json, Names, Run, print_json
from urchin.errors import UrchinError


def main(
    run: Run,
    /,
    *,
    out: Path,
    dev: Path | None = None,
    data: Path | None = None,
    tasks: Names | None = None,
    json: Json = False,
) -> None:
    """Copy a run with 8-bit weights, a quarter of the size. Every command takes the copy as a run.

    The copy keeps the learning curve and the count of words seen. It holds no checkpoints and no text, and only the
    scores that --dev and --data measure on it.

    Args:
        out: A new or empty folder.
        dev: Score this text file or folder before and after rounding.
        data: Score the copy on the zero-shot tasks, from the folder that holds full_eval/.
        tasks: With --data, only these, such as blimp,ewok.
    """
    from urchin.babylm import ZERO_SHOT
    from urchin.experiments.quantised_run import quantise_run

    if tasks and not data:
        raise UrchinError("--tasks needs --data, the folder that holds full_eval/.")
    suite, text = ZERO_SHOT.only(*tasks) if tasks else ZERO_SHOT, dev and urchin.open_corpus(dev, held_out=dev)
    before, after, results = quantise_run(urchin.load(run), out, text, data, suite)
    size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
    print(f"Wrote {out}: {size / 1e6:.2f} MB.", file=sys.stderr)
    if json:
        print_json({"bytes": size, "before": before, "after": after, "scores": results.scores})
    else:
        if before and after:
            cost = after.bits_per_byte - before.bits_per_byte
            print(f"{after.bits_per_byte:.4f} bits per byte, against {before.bits_per_byte:.4f} before: {cost:+.5f}.")
        if data:
            print(results)
    results.require_no_refusal()
