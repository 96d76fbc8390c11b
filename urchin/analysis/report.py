"""A run's page: how it trained, what it scored, and what goes on inside it."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from urchin.analysis import plots
from urchin.analysis.activity import RegionActivity, measure_activity, sample_windows
from urchin.analysis.inspection import TEXT, add_cost, add_reading, add_samples, page_tokens
from urchin.analysis.operations import Operations, count_operations
from urchin.analysis.pages import Page, format_value
from urchin.data.cache import tokenize
from urchin.data.corpus import open_corpus
from urchin.evaluation.multilingual.results import stored_multilingual
from urchin.evaluation.results import Results
from urchin.evaluation.store import stored_results
from urchin.runs import language
from urchin.runs.folder import Run
from urchin.runs.text_model import TextModel

_NOT_CURVES = ("step", "tokens", "seconds")
_THE_TEXT = "the text that was read"


class Measurements(msgspec.Struct, frozen=True):
    """What a language model does on some text."""

    source: str
    activity: list[RegionActivity]
    operations: Operations


def write_report(run: Run | str | Path) -> Path:
    """Write `report.html` in a finished run of any kind, and return its path."""
    run = run if isinstance(run, Run) else Run.open(run)
    path = run.path / "report.html"
    run_page(run).write(path)
    return path


def run_page(run: Run, text: str = TEXT, checkpoint: str | None = None, measured: Measurements | None = None) -> Page:
    """The page of a run. A language model also reads `text`.

    Args:
        run: A run of any kind.
        text: What the raster and the surprisal show.
        checkpoint: Look inside this checkpoint instead of the final weights.
        measured: From `measure`. By default, activity is that of the dev text and the cost is counted on `text`.
    """
    page, summary = Page(f"{run.path.name} at {checkpoint}" if checkpoint else run.path.name), run.summary()
    stored = summary.pop("activity", None)
    if summary:
        page.heading("Summary of the whole run" if checkpoint else "Summary")
        page.table([{"figure": name.replace("_", " "), "value": value} for name, value in _flatten(summary)])
    if run.kind == language.KIND and not checkpoint:
        stored_scores = stored_multilingual if summary.get("track") == "multilingual" else stored_results
        _add_scores(page, stored_scores(run.path))
    _add_curves(page, run.metrics())
    if run.kind == language.KIND:
        reader = language.load_text_model(run.path, checkpoint)
        tokens = page_tokens(reader, text)
        if measured:
            add_reading(page, reader, text, measured.activity, measured.source)
            add_cost(page, measured.operations, measured.source)
        else:
            add_reading(
                page, reader, text, None if checkpoint else msgspec.convert(stored, list[RegionActivity] | None)
            )
            add_cost(page, count_operations(reader.model, tokens), _THE_TEXT)
        add_samples(page, reader)
    page.heading("Settings")
    page.table([{"setting": name, "value": str(value)} for name, value in _flatten(run.config(dict))])
    return page


def measure(reader: TextModel, data: Path | None = None, text: str = TEXT) -> Measurements:
    """Activity and operations on 16 windows of 256 tokens spread through the corpus at `data`, or else on `text`."""
    if data is None:
        tokens, reset = page_tokens(reader, text), None
    else:
        tokens, reset = sample_windows(tokenize(open_corpus(data), reader.tokenizer))
    activity, operations = measure_activity(reader.model, tokens, reset), count_operations(reader.model, tokens, reset)
    return Measurements(_THE_TEXT if data is None else f"{tokens.size:,} tokens of {data.name}", activity, operations)


def _add_scores(page: Page, results: Results) -> None:
    page.heading("Scores")
    if not results.scores:
        page.paragraph("Not evaluated yet. After `urchin eval`, `urchin inspect` shows them beside the baselines.")
        return
    page.paragraph(
        "The other columns are published BabyLM entries, trained on 10M or 100M words of the official corpus."
    )
    header, *rows = results.rows()
    page.table([dict(zip(header, row, strict=True)) for row in rows])
    for note in results.notes():
        page.paragraph(note)


def _add_curves(page: Page, metrics: list[dict[str, Any]]) -> None:
    logged = dict.fromkeys(name for row in metrics for name, value in row.items() if isinstance(value, int | float))
    losses = [name for name in logged if name.endswith("loss")]
    panels = ([losses] if losses else []) + [[name] for name in logged if name not in (*losses, *_NOT_CURVES)]
    if not panels:
        return
    page.heading("Learning curves")
    rows = math.ceil(len(panels) / 4)
    with page.figure("What training logged.", 10, 2.4 * rows) as figure:
        for index, names in enumerate(panels, 1):
            plots.plot_curves(figure.add_subplot(rows, math.ceil(len(panels) / rows), index), metrics, names)


def _flatten(tree: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, object]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{within}{name}: ")
        elif not isinstance(value, list):
            yield within + name, value
        elif value:
            yield within + name, " · ".join(map(format_value, value))
