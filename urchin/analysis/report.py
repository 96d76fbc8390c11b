"""A run's page: how it trained, what it scored, and what goes on inside it."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import msgspec

from urchin.analysis import plots
from urchin.analysis.activity import RegionActivity, measure_activity, sample_windows
from urchin.analysis.inspection import TEXT, add_cost, add_reading, add_samples, page_tokens
from urchin.analysis.operations import Operations, count_operations
from urchin.analysis.pages import Page, format_value
from urchin.babylm import stored_results
from urchin.config import convert
from urchin.data.cache import tokenize
from urchin.data.corpus import open_corpus
from urchin.errors import UrchinError
from urchin.evaluation.results import Results
from urchin.runs import language
from urchin.runs.folder import Run
from urchin.runs.loading import load
from urchin.runs.text_model import TextModel

_NOT_CURVES = ("step", "tokens", "seconds")
_THE_TEXT = "the text that was read"


class Measurements(msgspec.Struct, frozen=True):
    """What a language model does on some text."""

    source: str
    activity: list[RegionActivity]
    operations: Operations


def write_report(source: TextModel | Run | str | Path, path: str | Path | None = None) -> Path:
    """Write the page of a model in memory, or of a run of any kind. By default it is `report.html` in the run."""
    run, lm = open_subject(source)
    if path is None and run is None:
        raise UrchinError("This model has no run folder. Say where its page goes: write_report(lm, 'page.html').")
    path = Path(path) if path else run.path / "report.html"  # pyright: ignore[reportOptionalMemberAccess]
    page_of(run, lm).write(path)
    return path


def open_subject(
    source: TextModel | Run | str | Path, checkpoint: str | None = None
) -> tuple[Run | None, TextModel | None]:
    """The run and the language model that a page is about. An export has no run, and a classifier no such model."""
    source = source.path if isinstance(source, Run) else source
    if isinstance(source, TextModel):
        return source.run, source
    if Path(source, "run.json").is_file() and (run := Run.open(source)).kind != language.KIND and not checkpoint:
        return run, None
    return open_subject(load(source, checkpoint))


def page_of(run: Run | None, lm: TextModel | None, text: str = TEXT, measured: Measurements | None = None) -> Page:
    """The page of a run, a language model, or both.

    Args:
        run: Gives the summary, the curves and the settings.
        lm: Reads `text`, for the raster and the surprisal.
        text: Up to 4,096 tokens.
        measured: From `measure`. By default, activity is that of the dev text and the cost is counted on `text`.
    """
    page, summary = Page(run.path.name if run else "A language model"), run.summary() if run else {}
    stored, final = summary.pop("activity", []), lm is None or _is_final(lm)
    if summary:
        page.heading("Summary" if final else "Summary of the whole run")
        page.table([{"figure": name.replace("_", " "), "value": value} for name, value in _flatten(summary)])
    if run and lm and final:
        _add_scores(page, stored_results(lm))
    _add_curves(page, run.metrics() if run else [])
    if lm:
        if measured:
            add_reading(page, lm, text, measured.activity, measured.source)
            add_cost(page, measured.operations, measured.source)
        else:
            operations = count_operations(lm.model, page_tokens(lm, text))
            add_reading(page, lm, text, [convert(each, RegionActivity) for each in stored] if final else None)
            add_cost(page, operations, _THE_TEXT)
        add_samples(page, lm)
    if run:
        page.heading("Settings")
        page.table([{"setting": name, "value": str(value)} for name, value in _flatten(run.config(dict))])
    return page


def measure(lm: TextModel, data: Path | None = None, text: str = TEXT) -> Measurements:
    """Activity and operations on 16 windows of 256 tokens spread through the corpus at `data`, or else on `text`."""
    if data is None:
        tokens, reset = page_tokens(lm, text), None
    else:
        tokens, reset = sample_windows(tokenize(open_corpus(data), lm.tokenizer))
    activity, operations = measure_activity(lm.model, tokens, reset), count_operations(lm.model, tokens, reset)
    return Measurements(_THE_TEXT if data is None else f"{tokens.size:,} tokens of {data.name}", activity, operations)


def _is_final(lm: TextModel) -> bool:
    """Whether the figures that its run stores are this model's, and not those of a checkpoint or an edited copy."""
    return bool(lm.run and lm.run.weights.exists() and eqx.tree_equal(lm.model, load(lm.run.path).model))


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
