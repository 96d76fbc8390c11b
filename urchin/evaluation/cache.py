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
from urchin.data.csv_writing import write_csv
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.runs.files import write_json
from urchin.runs.folder import Run
from urchin.runs.loading import load
from urchin.runs.text_model import TextModel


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
        record_file, items, predictions = self._files(task)
        try:
            record = msgspec.json.decode(record_file.read_bytes(), type=_Record)
        except (FileNotFoundError, msgspec.DecodeError):
            return None  # scoring again mends it
        if inputs is None:
            # Release 0.1.0 named the weights by their file.
            valid = record.weights == self._weights or (self.own_run and record.weights == digest(self.own_run.weights))
        else:
            valid = record.inputs == digest(self._model, inputs) and items.exists() and predictions.exists()
        entry = msgspec.Raw(predictions.read_bytes()) if valid and predictions.exists() else None
        return ScoredItems(record.score, predictions=entry) if valid else None

    def write(self, task: str, inputs: str | None, scored: ScoredItems) -> None:
        """Store the table of items and, with a digest of the `inputs`, all that `read` returns."""
        record_file, items, predictions = self._files(task)
        if inputs is not None:
            record_file.unlink(missing_ok=True)  # it vouches for the other two, so it is written last
        write_csv(items, list(scored.items), zip(*scored.items.values(), strict=True))
        if inputs is not None:
            write_atomically(predictions, msgspec.json.encode(scored.predictions))
            write_json(record_file, _Record(self._weights, digest(self._model, inputs), scored.score))

    def _files(self, task: str) -> list[Path]:
        return [self.folder / f"{task}{kind}" for kind in (".json", ".csv", ".predictions.json")]

    @cached_property
    def _weights(self) -> str:
        return weights_digest(self.lm)

    @cached_property
    def _model(self) -> str:
        return digest(model_digest(self.lm), importlib.metadata.version("urchin-lm"))


def weights_digest(lm: TextModel) -> str:
    """Of the model's arrays, as they are in memory."""
    return digest(*filter(eqx.is_array, jax.tree.leaves(lm.model)))


def model_digest(lm: TextModel) -> str:
    """Of the weights, the tokenizer and the traced computation, so that an edit to the equations changes it too."""
    trace = eqx.filter_make_jaxpr(lambda model, tokens: model.head(model(model.rest(), tokens)[1]))
    program = trace(lm.model, np.zeros(2, np.int32))[0]
    return digest(weights_digest(lm), lm.tokenizer.fingerprint, program, *program.consts)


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
