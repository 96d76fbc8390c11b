import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from urchin.cli.options import Checkpoint, Json, ModeOptions, Names, Run, print_results
from urchin.errors import UrchinError


def main(
    run: Run | None = None,
    /,
    *,
    data: Path | None = None,
    tasks: Names | None = None,
    fast: bool = False,
    download: bool = False,
    ewok_words: Path | None = None,
    pairs: Annotated[list[Path] | None, Parameter(consume_multiple=1)] = None,
    first: Literal["good", "bad"] | None = None,
    checkpoint: Checkpoint = None,
    out: Path | None = None,
    mode: ModeOptions = ModeOptions(),
    json: Json = False,
) -> None:
    """Score a run on the BabyLM tasks, or on your own minimal pairs.

    Scores and a CSV of each task's items are stored in RUN/evaluation/, and are reused while the weights and the data
    stay the same.

    Args:
        data: The folder that holds full_eval/.
        tasks: blimp, blimp_supplement, ewok, entity_tracking_filtered, comps, global_piqa_parallel,
            global_piqa_nonparallel, reading (by default, all of those), aoa, glue (which fine-tunes), or all.
        fast: Use the small suite meant for checkpoints.
        download: First fetch the official data that --data lacks. This alone needs no RUN.
        ewok_words: For --download, a copy of EWoK's vocab.txt.
        pairs: Files of minimal pairs (.jsonl, .csv, .tsv or .txt), or folders of them.
        first: Which sentence of a pair comes first in a .txt file.
        out: Store the results in this folder, not in RUN/evaluation/.
    """
    from urchin.babylm import FAST, STRICT
    from urchin.babylm.download import download_evaluation_data
    from urchin.evaluation.results import Results
    from urchin.experiments.evaluation import evaluate_pairs, evaluate_tasks

    if data is None and (tasks or fast or download or not pairs):
        raise UrchinError("Name the folder that holds full_eval/ with --data DIR, or your own pairs with --pairs PATH.")
    if download and data:
        report_download(download_evaluation_data(data, ewok_words), data, fatal=run is None)
    if run is None:
        if download:
            return
        raise UrchinError("Name the run to score: urchin eval RUN ...")
    shared, results = {"checkpoint": checkpoint, "mode": mode.build(), "out": out}, Results({})
    if pairs:
        results = evaluate_pairs(run, pairs, first, **shared)
    if data:
        chosen = [task.name for task in (FAST if fast else STRICT).tasks] if tasks == ["all"] else tasks
        official = evaluate_tasks(run, data, chosen, fast=fast, whole_table=not tasks, **shared)
        results = official + results
    print_results(results, json)


def report_download(failures: dict[str, str], data: Path, fatal: bool) -> None:
    """Say what the data folder still lacks."""
    lines = [f"{part}: {reason}" for part, reason in failures.items()]
    if lines and fatal:
        raise UrchinError("\n".join([f"{data} still lacks some data.", *lines]))
    print("\n".join(lines) or f"The evaluation data is in {data}.", file=sys.stderr)
