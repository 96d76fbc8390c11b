"""A small copy of a run, to share or to ship."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from urchin.analysis.activity import measure_activity, sample_windows
from urchin.analysis.report import final_run
from urchin.babylm import ZERO_SHOT
from urchin.babylm.submission import track_suite
from urchin.data.atomic import write_atomically
from urchin.data.cache import tokenize
from urchin.data.corpus import Corpus
from urchin.data.outputs import output_folder
from urchin.evaluation.results import Results
from urchin.evaluation.suite import Suite, evaluate
from urchin.runs import language
from urchin.runs.text_model import Score, TextModel


class Measured(NamedTuple):
    """The dev text's score before and after rounding, if there was one, and the rounded model's tasks."""

    before: Score | None
    after: Score | None
    results: Results


def quantise_run(
    lm: TextModel,
    out: str | Path,
    dev: Corpus | None = None,
    data: str | Path | None = None,
    suite: Suite = ZERO_SHOT,
) -> Measured:
    """Write `lm` with 8-bit weights as a run folder that holds no checkpoint, no text and no path.

    The copy keeps the settings, the learning curve and the count of words seen. Its only scores are those measured
    here, on the rounded weights.

    Args:
        lm: Any language model that has a config.
        out: A new or empty folder.
        dev: The text on which to score it, before and after.
        data: The folder that the tasks read. Without it, none is scored.
        suite: The tasks.
    """
    source, small = final_run(lm), language.quantise(lm)
    request, summary = (source.config(dict), source.summary()) if source else ({}, {})
    summary = {name: value for name, value in summary.items() if not name.startswith("dev_") and name != "activity"}
    before, after, results = None, None, Results({})
    with output_folder(out) as folder, tempfile.TemporaryDirectory() as scratch:
        run = language.write_model(small, folder, request | ({"dev_text": dev.fingerprint} if dev and request else {}))
        if data is not None:
            results = evaluate(small, suite, data, out=scratch)
            for name in (task.name for task in suite.tasks):
                if (record := Path(scratch, f"{name}.json")).exists():  # its other files quote the test set
                    write_atomically(track_suite(lm).folder(folder / "evaluation") / record.name, record.read_bytes())
        if dev is not None:
            stream = tokenize(dev, lm.tokenizer)
            before, after = lm.score_tokens(stream), small.score_tokens(stream)
            summary |= language.dev_figures(after) | {"dev_bits_per_byte_before_rounding": before.bits_per_byte}
            summary["activity"] = measure_activity(small.model, *sample_windows(stream))
        if summary:
            run.update_summary(summary)
        if source:
            run.write_metrics(source.metrics())
    return Measured(before, after, results)
