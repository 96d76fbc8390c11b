from pathlib import Path

import msgspec

from urchin.cli.commands.scaling import StudyOptions, print_tables
from urchin.cli.options import Json, Positive, print_json
from urchin.errors import UrchinError


def main(
    *,
    options: StudyOptions = StudyOptions(),
    flops_per_second: Positive | None = None,
    save: Path | None = None,
    json: Json = False,
) -> None:
    """List a study's cells, with their tokens, learning rates and estimated time.

    Args:
        flops_per_second: The speed to assume for the estimate of time.
        save: Write the study to this file as JSON, to edit and give to --study.
    """
    from urchin.data.outputs import write_output
    from urchin.scaling.plan import plan, stages, total_flops

    study = options.build()
    tokens = study.source.tokens if study.source else None
    if options.data:
        from urchin.scaling.folder import prepare_text

        text = prepare_text(study, options.data, options.dev, options.tokenizer)
        study, tokens = study.changed(vocab_size=text.tokenizer.vocab_size), text.tokens
    elif options.dev or options.tokenizer:
        raise UrchinError("--dev and --tokenizer belong to a corpus: give it with --data.")
    cells, speed = plan(study, tokens), flops_per_second or study.flops_per_second
    if save:
        write_output(save, msgspec.json.format(msgspec.json.encode(study)) + b"\n")
    rows = [{"cell": index} | cell.row() | {"seconds": cell.flops / speed} for index, cell in enumerate(cells)]
    flops, ranges = total_flops(study, cells), stages(study, cells)
    if json:
        totals = {"flops": flops, "seconds": flops / speed, "corpus_tokens": tokens}
        return print_json({"cells": rows, "stages": ranges} | totals)
    hidden = ("params_multiplying", "params_non_embedding", "flops")
    print_tables([("Cells", [{name: row[name] for name in row if name not in hidden} for row in rows])])
    print("Stages, in order: " + "; ".join(f"{role} {first}-{last}" for role, (first, last) in ranges.items()) + ".")
    print(f"{flops:.3g} FLOPs: about {flops / speed / 3600:.3g} hours at an assumed {speed:.3g} FLOP/s.")
    if study.pilot:
        print("The pilot will replace the grid's learning rates.")
    if tokens is None:
        print(f"The longest cell needs {max(cell.tokens for cell in cells):,} tokens. Give --data to check a corpus.")
