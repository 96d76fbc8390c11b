"""The page of a run or a model: how it trained, what it scored, and what goes on inside it."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import msgspec

from urchin.analysis import inspection, plots
from urchin.analysis.activity import RegionActivity, measure_activity, sample_windows
from urchin.analysis.formatting import flatten
from urchin.analysis.operations import Operations, count_operations
from urchin.analysis.pages import Page
from urchin.analysis.recording import record
from urchin.babylm import stored_results
from urchin.config import convert
from urchin.data.atomic import write_atomically
from urchin.data.cache import tokenize
from urchin.data.corpus import open_corpus
from urchin.data.outputs import check_output, write_output
from urchin.errors import UrchinError
from urchin.evaluation.cache import ResultCache
from urchin.evaluation.results import Results
from urchin.runs import language
from urchin.runs.folder import Run
from urchin.runs.loading import load
from urchin.runs.text_model import TextModel

REPORT = "report.html"
_NOT_CURVES = ("step", "tokens", "seconds")
_OVERFIT = 0.1
"""Nats by which the dev loss must end above its lowest for the page to call it overfitting."""


class Measurements(msgspec.Struct, frozen=True):
    """What a language model does on some text."""

    source: str
    activity: list[RegionActivity]
    operations: Operations


def write_report(
    source: TextModel | Run | str | Path,
    path: str | Path | None = None,
    *,
    text: str | None = None,
    data: str | Path | None = None,
    checkpoint: str | None = None,
) -> Path:
    """Write one HTML page that needs no network, and return its path.

    Args:
        source: A language model in memory, saved or not; a run of any kind; or whatever `load` opens.
        path: Where to write it. By default, `report.html` in the run.
        text: Open the page with this text, of up to 4,096 tokens, and the spikes that it causes.
        data: Measure firing and the cost of a token on this text file or folder.
        checkpoint: Look inside this checkpoint, such as `chck_10M`, not the final weights.
    """
    run, lm = _open(source, checkpoint, needs_model=text is not None or data is not None)
    own = run.path / REPORT if run else None
    if (target := own if path is None else Path(path)) is None:
        raise UrchinError("This model has no run folder. Say where its page goes: write_report(lm, 'page.html').")
    if not (is_own := target.resolve() == own):
        check_output(target)
    title = Path(str(run)).name if run else str(source) if isinstance(source, str | Path) else "A language model"
    page = Page(f"{title} at {checkpoint}" if checkpoint else title)
    if lm:
        _add_language_model(page, lm, text, data)
    if run:
        _add_records(page, run, fold=lm is not None)
    (write_atomically if is_own else write_output)(target, page.html())
    return target


def measure(lm: TextModel, data: str | Path | None = None, text: str | None = None) -> Measurements:
    """Activity and operations on 16 windows of 256 tokens spread through the corpus at `data`, or else on `text`.

    With neither, it reads the piece of dev text that the model's run keeps, or else a sample that the model writes.
    """
    tokens, reset, source = inspection.page_window(lm, *_text_to_read(lm, text)) if data is None else _sample(lm, data)
    return Measurements(source, measure_activity(lm.model, tokens, reset), count_operations(lm.stored, tokens, reset))


def final_run(lm: TextModel) -> Run | None:
    """The run whose stored figures are this model's. A checkpoint or an edited copy has none."""
    return lm.run and ResultCache(lm.run.path, lm).own_run


def _open(
    source: TextModel | Run | str | Path, checkpoint: str | None, needs_model: bool
) -> tuple[Run | None, TextModel | None]:
    source = source.path if isinstance(source, Run) else source
    if isinstance(source, TextModel):
        if checkpoint and checkpoint not in source.checkpoints:
            raise UrchinError(f"The model has no checkpoint {checkpoint}: {', '.join(source.checkpoints) or 'none'}.")
        lm = source.checkpoints[checkpoint]() if checkpoint else source
    elif Path(source, "run.json").is_file() and (run := Run.open(source)).kind != language.KIND:
        return run, load(source, checkpoint) if checkpoint or needs_model else None  # which refuses it by name
    else:
        lm = load(source, checkpoint)
    return lm.run, lm


def _text_to_read(lm: TextModel, text: str | None) -> tuple[str, str]:
    if text is not None:
        return text, "your text"
    if sample := lm.run and lm.run.summary().get("dev_sample"):
        return sample, "a piece of its dev text"
    return lm.generate(tokens=48, seed=3), "a sample that it wrote"


def _sample(lm: TextModel, data: str | Path) -> inspection.Windows:
    tokens, reset = sample_windows(tokenize(open_corpus(data, held_out=data), lm.tokenizer))
    return inspection.Windows(tokens, reset, f"{tokens.size:,} tokens of {Path(data).name}")


def _add_language_model(page: Page, lm: TextModel, asked: str | None, data: str | Path | None) -> None:
    """What was asked for comes first: the text, then the cost on `data`. Otherwise, how training went."""
    (text, source), final = _text_to_read(lm, asked), final_run(lm)
    shown, summary = inspection.page_window(lm, text, source), final.summary() if final else {}
    windows = shown if data is None else _sample(lm, data)
    if data is None and "activity" in summary:
        activity, active_on = [convert(region, RegionActivity) for region in summary["activity"]], "the dev text"
    else:
        activity, active_on = measure_activity(lm.model, windows.tokens, windows.reset), windows.source
    recording = record(lm, text)

    if asked is not None:
        page.heading("Your text")
        inspection.add_text(page, recording)
    if data is not None:
        page.heading("Cost of a token")
        inspection.add_cost(page, lm, windows)
    if lm.run:
        _add_training(page, lm.run.metrics(), summary)
    if final:
        _add_scores(page, stored_results(lm))
    if asked is None:
        page.heading(f"Reading {source}")
        inspection.add_text(page, recording)
    page.heading("More")
    with page.folded("Samples"):
        inspection.add_samples(page, lm)
    if recording.regions:
        with page.folded("Firing rates, time constants, weights and convergence"):
            inspection.add_neurons(page, recording, activity, active_on)
            if any(region.max_sweeps > 2 for region in activity):  # else one sweep solves it, and one certifies that
                inspection.add_convergence(page, lm, text)
    if data is None:
        with page.folded("Cost of a token"):
            inspection.add_cost(page, lm, windows)


def _add_training(page: Page, metrics: list[dict[str, Any]], summary: Mapping[str, Any]) -> None:
    """`summary` is empty unless the page is about the run's final model."""
    nats = summary.get("dev_nats_per_token")
    figures = {
        "bits per byte on dev text": summary.get("dev_bits_per_byte"),
        "perplexity per token": None if nats is None else perplexity(nats),
        "parameters": summary.get("parameters"),
        "tokens trained on": summary.get("tokens"),
    }
    page.heading("Training" if summary else "Training of the whole run")
    page.headline({name: value for name, value in figures.items() if value is not None})
    if not summary.get("lossless_tokenizer", True):
        page.paragraph("The tokenizer alters some text, which flatters bits per byte.")
    if rows := learning_rows(metrics, summary):
        with page.figure(plots.LEARNING, 10, 4.5) as figure:
            plots.plot_learning(figure.subplots(), {"": [rows]})
    dev = [(row["dev_loss"], row["tokens"]) for row in rows if row.get("dev_loss") is not None]
    if dev and dev[-1][0] > min(dev)[0] + _OVERFIT:
        page.paragraph(
            f"The model overfits: its dev loss was lowest, {min(dev)[0]:.2f}, after {min(dev)[1]:,} tokens, and ended "
            f"at {dev[-1][0]:.2f}. Train for fewer tokens, or on more text."
        )
    for note in summary.get("notes", ()):
        page.paragraph(note)


def perplexity(nats: float) -> float:
    """Of a mean loss per token. It compares only between models with one tokenizer."""
    return math.exp(nats) if nats < 700 else math.inf


def learning_rows(metrics: list[dict[str, Any]], summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The rows of a learning curve. A run that scored no dev text as it trained still has its final dev loss."""
    rows = [row for row in metrics if "tokens" in row]
    if rows and "dev_nats_per_token" in summary and not any("dev_loss" in row for row in rows):
        return [*rows, {"tokens": rows[-1]["tokens"], "dev_loss": summary["dev_nats_per_token"]}]
    return rows


def _add_scores(page: Page, results: Results) -> None:
    if not results.scores:
        page.paragraph("No task is scored yet. After `urchin eval`, `urchin inspect` shows the scores here.")
        return
    page.heading("Scores")
    header, *rows = results.rows()
    page.table([dict(zip(header, row, strict=True)) for row in rows if "missing" not in row[1]])
    page.paragraph("Named columns are published BabyLM entries, trained on 10M or 100M words of the official corpus.")
    with page.folded("Notes, and tasks that are missing"):
        for note in results.notes():
            page.paragraph(note)


def _add_records(page: Page, run: Run, fold: bool) -> None:
    """All that the run stores. For a run that is no language model's, that is the page."""
    shown_above = ("activity", "dev_sample", "notes") if fold else ()
    summary = {name: value for name, value in run.summary().items() if name not in shown_above}
    with page.folded("The run's summary and logged values") if fold else nullcontext():
        page.table([{"figure": name.replace("_", " "), "value": value} for name, value in flatten(summary)])
        _add_curves(page, run.metrics())
    with page.folded("Settings"):
        page.table([{"setting": name, "value": str(value)} for name, value in flatten(run.config(dict))])


def _add_curves(page: Page, metrics: list[dict[str, Any]]) -> None:
    logged = dict.fromkeys(name for row in metrics for name, value in row.items() if isinstance(value, int | float))
    losses = [name for name in logged if name.endswith("loss")]
    panels = ([losses] if losses else []) + [[name] for name in logged if name not in (*losses, *_NOT_CURVES)]
    if not panels:
        return
    rows = math.ceil(len(panels) / 3)
    with page.figure("What training logged.", 10, 2.8 * rows) as figure:
        for index, names in enumerate(panels, 1):
            plots.plot_curves(figure.add_subplot(rows, math.ceil(len(panels) / rows), index), metrics, names)
