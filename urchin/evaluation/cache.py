"""Results kept in a folder, so that a task is not scored twice on the same model, data and mode.

TASK.json               the score, and hashes of what it came from
TASK.csv                a row for each item
TASK.predictions.json   the task's entry in a submission file
"""

import dataclasses
import hashlib
import importlib.metadata
import re
from functools import cached_property
from pathlib import Path

import equinox as eqx
import jax
import msgspec
import numpy as np

from urchin.data.atomic import write_atomically
from urchin.data.csv_writing import csv_text
from urchin.data.outputs import check_output, check_writable, write_output
from urchin.errors import UrchinError
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.runs.folder import Run
from urchin.runs.loading import load
from urchin.runs.text_model import TextModel
from urchin.runs.weights import weights_fingerprint


class _Record(msgspec.Struct):
    weights: str
    inputs: str
    score: TaskScore


@dataclasses.dataclass(frozen=True)
class ResultCache:
    """The results of one model in one folder."""

    folder: Path
    lm: TextModel

    @cached_property
    def own_run(self) -> Run | None:
        """The model's run, if the folder lies in it and the model is its final one, unedited."""
        run = self.lm.run
        inside = run and run.weights.exists() and self.folder.resolve().is_relative_to(run.path)
        return run if run and inside and eqx.tree_equal(self.lm.model, load(run.path).model) else None

    @property
    def root(self) -> Path:
        """Where `finetuned/` lies."""
        return self.own_run.path if self.own_run else self.folder

    def read(self, task: str, inputs: str | None = None) -> ScoredItems | None:
        """The task's result if it came from these weights and, where a digest is given, this model and `inputs`."""
        if (record := self._record(task)) is None:
            return None
        _, items, predictions = self._files(task)
        if inputs is None:
            # Release 0.1.0 named the weights by their file.
            valid = record.weights == self._weights or (self.own_run and record.weights == digest(self.own_run.weights))
        else:
            valid = record.inputs == digest(self._model, inputs) and items.exists() and predictions.exists()
        entry = msgspec.Raw(predictions.read_bytes()) if valid and predictions.exists() else None
        return ScoredItems(record.score, items, entry) if valid else None

    def check(self, task: str, inputs: str | None) -> None:
        """Refuse, before the work starts, what `write` would."""
        record_file, items, predictions = self._files(task)
        check_writable(self.folder)
        for path in () if self._in_run else [items] if inputs is None else [record_file, items, predictions]:
            check_output(path)

    def write(self, task: str, inputs: str | None, scored: ScoredItems) -> None:
        """Store the table of items and, with a digest of the `inputs`, all that `read` returns."""
        record_file, items, predictions = self._files(task)
        if self._record(task):
            record_file.unlink()  # it vouches for the other two, so it is written last
        if isinstance(scored.items, Path):
            self.save(items.name, scored.items.read_bytes())
        elif scored.items or inputs is not None:
            self.save(items.name, csv_text(list(scored.items), zip(*scored.items.values(), strict=True)))
        if inputs is not None:
            self.save(predictions.name, msgspec.json.encode(scored.predictions))
            record = _Record(self._weights, digest(self._model, inputs), scored.score)
            self.save(record_file.name, msgspec.json.format(msgspec.json.encode(record)) + b"\n")

    def save(self, name: str, content: bytes | str) -> None:
        """Write a file in the folder. Outside a run's own `evaluation/`, it replaces only what urchin wrote."""
        (write_atomically if self._in_run else write_output)(self.folder / name, content)

    def _files(self, task: str) -> list[Path]:
        return [self.folder / f"{checked_name(task)}{kind}" for kind in (".json", ".csv", ".predictions.json")]

    def _record(self, task: str) -> _Record | None:
        try:
            return msgspec.json.decode(self._files(task)[0].read_bytes(), type=_Record)
        except (OSError, msgspec.DecodeError):
            return None  # scoring again mends it

    @cached_property
    def _in_run(self) -> bool:
        folder = self.folder.resolve()
        return any(up.name == "evaluation" and (up.parent / "run.json").is_file() for up in (folder, *folder.parents))

    @cached_property
    def _weights(self) -> str:
        return weights_fingerprint(self.lm.model)

    @cached_property
    def _model(self) -> str:
        return digest(model_digest(self.lm), importlib.metadata.version("urchin-lm"))


def checked_name(task: str) -> str:
    """A task's name, if a file or a folder can be called by it."""
    if not re.fullmatch(r"\w[\w.\- ]*", task):
        raise UrchinError(f"{task!r} cannot name a task's files. Use letters, digits, hyphens and underscores.")
    return task


def checkpoint_fingerprints(lm: TextModel) -> dict[str, str]:
    """`weights_fingerprint` of each checkpoint."""
    return {name: weights_fingerprint(earlier().model) for name, earlier in lm.checkpoints.items()}


def model_digest(lm: TextModel) -> str:
    """Of the weights, the tokenizer and the traced computation, so that an edit to the equations changes it too."""
    trace = eqx.filter_make_jaxpr(lambda model, tokens: model.head(model(model.rest(), tokens)[1]))
    program = trace(lm.model, np.zeros(2, np.int32))[0]
    return digest(weights_fingerprint(lm.model), lm.tokenizer.fingerprint, program, *program.consts)


def digest(*parts: object) -> str:
    """A hash of files by name and content, arrays by their bytes, and other values as they print, less addresses."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            total.update(part.name.encode() + hashlib.sha256(part.read_bytes()).digest())
        elif isinstance(part, np.ndarray | jax.Array):
            total.update(str(part.shape).encode() + np.asarray(part).tobytes())
        else:
            total.update(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(part)).encode())
    return total.hexdigest()
