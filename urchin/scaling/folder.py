"""Run an IsoFLOP study in a folder, resuming whatever is already there.

study.json                 the study, and fingerprints of its text and tokenizer
cells/NAME/                one run folder for each cell
predictions/ARM-FLOPS.json what was predicted for a held-back run, written once, before it
pilot.csv, runs.csv        the finished cells
summary.json, report.html  the fits
metrics.jsonl              the rows of both tables
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pandas as pd

from urchin.data import hub
from urchin.data.atomic import write_atomically
from urchin.data.cache import tokenize
from urchin.data.corpus import DEV_SHARE, Corpus, open_corpus
from urchin.data.csv_writing import csv_text
from urchin.data.tokenizer import Tokenizer, load_tokenizer
from urchin.data.tokenizer_training import train_tokenizer
from urchin.errors import DivergedError, UrchinError
from urchin.experiments.language import train_language_model
from urchin.runs.files import read_json, write_json
from urchin.runs.language import load_text_model
from urchin.scaling.cells import loss_in_windows, training_of
from urchin.scaling.fits import StudyFit, fit_study
from urchin.scaling.plan import Cell, grid_cells, pilot_cells, plan, require_text
from urchin.scaling.prediction import Prediction, predict
from urchin.scaling.rates import RateLaw, fit_pilot, tuned_rates
from urchin.scaling.report import report_page
from urchin.scaling.study import Study
from urchin.scaling.tables import read_pilot, read_runs
from urchin.training import Placement
from urchin.training.devices import say

FORMAT = 2
"""A study of format 1 goes on as it began: without carried state, and on text that may repeat its dev text."""
MAY_CHANGE = ("arms", "budgets", "seeds", "pilot", "held_back", "rates", "source", "flops_per_second")
"""These only choose cells, so a study can grow in its folder."""


class Text(NamedTuple):
    """What every cell trains and is scored on."""

    train: Corpus
    dev: Corpus
    tokenizer: Tokenizer
    tokens: int


class _Record(msgspec.Struct):
    study: Study
    fingerprints: dict[str, str]
    format: int = 1


def _stored(out: str | Path | None) -> _Record | None:
    if out is None or not (path := Path(out) / "study.json").exists():
        return None
    if (record := read_json(path, _Record)).format > FORMAT:
        raise UrchinError(f"{out} holds a study of a newer release. Upgrade urchin.")
    return record


def prepare_text(
    study: Study, data: Path | None, dev: Path | None = None, tokenizer: Path | None = None, out: Path | None = None
) -> Text:
    """Open and tokenize the text. What is not given comes from the study's source, or else from `data`.

    If the folder `out` already holds the study, the dev text is set aside as it was then.
    """
    keep_repeats = (stored := _stored(out)) is not None and stored.format == 1
    source = study.source
    if source and tokenizer is None:
        remedy = "Give its tokenizer.json with --tokenizer."
        (tokenizer,) = hub.download(source.tokenizer, ["tokenizer.json"], repo_type="model", remedy=remedy).values()
    if data is not None:
        train = open_corpus(data, held_out=dev)
    elif source:
        train = Corpus.from_files(hub.download(source.dataset, source.files, remedy="Give its files with --data."))
    else:
        raise UrchinError("This study names no text of its own. Give a corpus with --data.")
    if dev is None:
        train, scored = train.split(min(DEV_SHARE, study.dev_words / max(train.words, 1)), keep_repeats=keep_repeats)
    else:
        scored = open_corpus(dev).trim(study.dev_words)
        if not keep_repeats and not (train := train.without(scored)).files:
            raise UrchinError(f"{dev} holds all the training text. Give other dev text, or leave out --dev.")
    chosen = train_tokenizer(train, study.vocab_size) if tokenizer is None else load_tokenizer(tokenizer)
    return Text(train, scored, chosen, len(tokenize(train, chosen)))


def open_study(out: str | Path, study: Study, text: Text, placement: Placement = Placement()) -> "StudyFolder":
    """Check the plan against the text, and start the study in `out` or take it up again."""
    folder, study = Path(out), study.changed(vocab_size=text.tokenizer.vocab_size)
    plan(study, text.tokens)
    parts = {"training text": text.train, "dev text": text.dev, "tokenizer": text.tokenizer}
    record = _Record(study, {name: part.fingerprint for name, part in parts.items()}, FORMAT)
    path = folder / "study.json"
    if stored := _stored(folder):
        if stored.format == 1:
            study, stored.study = study.changed(carry=False), stored.study.changed(carry=False)
            record = _Record(study, record.fingerprints, stored.format)
        fixed = [name for name in study.__struct_fields__ if name not in MAY_CHANGE]
        changes = [name for name in fixed if getattr(stored.study, name) != getattr(study, name)]
        changes += [name for name in parts if stored.fingerprints.get(name) != record.fingerprints[name]]
        if changes:
            raise UrchinError(
                f"{out} holds a study with another {changes[0]}. Repeat its own command, or choose another --out."
            )
    elif folder.is_file() or (any(folder.glob("[!.]*")) and not path.exists()):  # another job may just have begun
        raise UrchinError(f"{out} holds something that is not a study. Choose a new or empty folder with --out.")
    write_json(path, record)
    return StudyFolder(folder, study, text, placement)


@dataclass(frozen=True)
class StudyFolder:
    """A study under way. Each method skips the cells that are done, and resumes one that was interrupted."""

    path: Path
    study: Study
    text: Text
    placement: Placement

    def train_pilots(self) -> None:
        """Tune each arm's learning rates."""
        cells = pilot_cells(self.study, *self.study.arms)
        self._train(cells)
        self._write_table("pilot.csv", self._rows(cells))

    def train_grids(self) -> None:
        """Train every arm at every budget and width, at the pilot's rates."""
        cells = [cell for arm in self.study.arms for cell in self._grid(arm)]
        self._train(cells)
        if not (self.path / "runs.csv").exists():
            self._write_table("runs.csv", self._rows(cells))

    def train_held_back(self) -> None:
        """Write down each arm's prediction for the larger budget, and only then train it."""
        self._train([cell for arm in self.study.arms for cell in self._held_back(arm)])

    def train_cell(self, index: int) -> None:
        """Train one cell, by its place in `plan`. The held-back runs follow the plan, one an arm."""
        cells, arms = plan(self.study), self.study.arms if self.study.held_back else ()
        if not 0 <= index < len(cells) + len(arms):
            raise UrchinError(f"There is no cell {index}: this study has cells 0 to {len(cells) + len(arms) - 1}.")
        if index >= len(cells):
            return self._train(self._held_back(arms[index - len(cells)]))
        cell = cells[index]
        if cell.role == "grid":
            cell = self._grid(cell.arm)[grid_cells(self.study, cell.arm, self.study.rates).index(cell)]
        self._train([cell])

    def report(self) -> StudyFit:
        """Write the run table, fit it, and write the summary and the report."""
        rows = []
        for arm in self.study.arms:
            rows += self._rows(self._grid(arm))
            if said := self._prediction(arm):
                predicted = {"predicted_loss": said.loss, "predicted_loss_surface": said.loss_surface}
                rows += [row | predicted for row in self._rows([said.cell(self.study)])]
        if not rows:
            raise UrchinError(f"Every cell in {self.path} diverged. Lower the study's rates, or give it a pilot.")
        self._write_table("runs.csv", rows)
        piloted = self._rows(pilot_cells(self.study, *self.study.arms))
        write_atomically(self.path / "metrics.jsonl", msgspec.json.Encoder().encode_lines(piloted + rows))
        runs, pilot = read_runs(self.path / "runs.csv"), read_pilot(self.path / "pilot.csv") if piloted else None
        fit = fit_study(runs, pilot)
        write_json(self.path / "summary.json", fit)
        write_atomically(self.path / "report.html", report_page(fit, runs, pilot).html())
        return fit

    def _rates(self, arm: str) -> RateLaw:
        if self.study.pilot is None:
            return self.study.rates
        rows = self._rows(pilot_cells(self.study, arm))
        rates = tuned_rates(fit_pilot(pd.DataFrame(rows, columns=["width", "lr", "loss"])), self.study.rates)
        if rates is None:
            raise UrchinError(
                f"At no width is the best learning rate of {arm} inside those tried in {self.path / 'pilot.csv'}. Save "
                "the study with `plan --save`, add pilot factors and run it in this folder: finished cells are kept."
            )
        return rates

    def _grid(self, arm: str) -> list[Cell]:
        return grid_cells(self.study, arm, self._rates(arm))

    def _held_back(self, arm: str) -> list[Cell]:
        said = self._prediction(arm)
        if said is None and self.study.held_back:
            say(f"{arm} has no held-back run: fewer than two of its budgets have an inner minimum.")
        return [] if said is None else [said.cell(self.study)]

    def _prediction(self, arm: str) -> Prediction | None:
        if (flops := self.study.held_back) is None:
            return None
        path = self.path / "predictions" / f"{arm}-{flops:g}.json"
        if path.exists():
            return read_json(path, Prediction)
        rows = self._rows(self._grid(arm))
        said = predict(self.study, arm, flops, pd.DataFrame(rows), self._rates(arm)) if rows else None
        if said is not None:
            require_text(said.cell(self.study), self.text.tokens)
            write_json(path, said)
        return said

    def _train(self, cells: list[Cell]) -> None:
        for number, cell in enumerate(cells, 1):
            if self._ended(cell):
                continue
            say(f"{cell.role} {number} of {len(cells)}: {cell.name}")
            text, config = self.text, training_of(self.study, cell)
            try:
                train_language_model(
                    self._run(cell), text.train, text.dev, config, tokenizer=text.tokenizer, placement=self.placement
                )
            except DivergedError as error:
                write_json(self._run(cell) / "diverged.json", str(error))
            else:
                self._loss(cell)

    def _loss(self, cell: Cell) -> float | None:
        """In windows, scored once. A pilot only ranks rates, so its run's own dev loss serves."""
        run, study = self._run(cell), self.study
        if cell.role == "pilot":
            return read_json(run / "summary.json", dict)["dev_nats_per_token"]
        if not (path := run / "loss_in_windows.json").exists():
            model, text = load_text_model(run).model, tokenize(self.text.dev, self.text.tokenizer)
            rows = study.batch_size // study.accumulate
            write_json(path, loss_in_windows(model, text, study.length, study.stride or study.length, rows))
        return read_json(path)

    def _run(self, cell: Cell) -> Path:
        return self.path / "cells" / cell.name

    def _ended(self, cell: Cell) -> bool:
        return any((self._run(cell) / name).exists() for name in ("summary.json", "diverged.json"))

    def _rows(self, cells: list[Cell]) -> list[dict[str, Any]]:
        rows = []
        for cell in cells:
            if not self._ended(cell):
                raise UrchinError(
                    f"The {cell.role} cell {self._run(cell)} must end first. Run the cells in the stages that "
                    "`urchin scaling plan` lists, or leave out --cell."
                )
            path = self._run(cell) / "summary.json"
            if not path.exists() or (loss := self._loss(cell)) is None:
                say(f"{cell.name} diverged, and is left out.")
                continue
            summary = read_json(path, dict)
            firing = [region["mean_rate"] for region in summary["activity"]]
            measured = {"loss": loss, "loss_on_documents": summary["dev_nats_per_token"]}
            measured |= {"bits_per_byte": summary["dev_bits_per_byte"]}
            measured |= {"firing_rate": sum(firing) / len(firing) if firing else None, "seconds": summary["seconds"]}
            rows.append(cell.row() | measured)
        return rows

    def _write_table(self, name: str, rows: list[dict[str, Any]]) -> None:
        if rows:
            columns = list(max(rows, key=len))
            write_atomically(self.path / name, csv_text(columns, ([row.get(key) for key in columns] for row in rows)))
