"""Fine-tuned models and their results, kept in the run folder so that no finished task is done twice.

finetuned/TASK/KEY.safetensors   the best epoch's weights
finetuned/TASK/KEY.json          its result; KEY is a hash of the pretrained weights, the data and the settings
finetuned/TASK/latest.json       the result that was last asked for, which tables and submissions show
"""

import hashlib
import re
from pathlib import Path
from typing import Annotated

import equinox as eqx
import jax
import msgspec
import numpy as np
import safetensors.numpy

from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.prediction import FineTuned
from urchin.evaluation.finetuning.results import Result
from urchin.evaluation.finetuning.tasks import Task
from urchin.evaluation.finetuning.training import describe_mode, finetune
from urchin.models.task_heads import build_classifier
from urchin.runs.files import read_json, write_json
from urchin.runs.text_model import TextModel
from urchin.runs.weights import load_weights, named_arrays, save_weights


class _Record(msgspec.Struct, frozen=True):
    key: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]+$")]
    pretrained: str
    classes: list[str]
    texts: int
    result: Result


def finetune_once(lm: TextModel, task: Task, mode: Mode = Serial(), out: Path | None = None) -> Result:
    """Fine-tune and store the outcome in `out`, or else in the run's `finetuned/`, unless this very job is there."""
    if (root := _root(lm, out)) is None:
        return finetune(lm, task, mode)[1]
    if not re.fullmatch(r"\w[\w.\- ]*", task.name):
        raise UrchinError(f"{task.name!r} cannot name a task's folder. Use letters, digits, hyphens and underscores.")
    folder, weights = root / task.name, _weights_hash(lm)
    job = [weights, msgspec.structs.asdict(task.protocol), describe_mode(mode), task.train, task.valid]
    key = hashlib.sha256(msgspec.json.encode(job)).hexdigest()[:16]
    if not all((folder / f"{key}.{kind}").exists() for kind in ("json", "safetensors")):
        tuned, result = finetune(lm, task, mode)
        save_weights(folder / f"{key}.safetensors", tuned.classifier)
        write_json(folder / f"{key}.json", _Record(key, weights, list(tuned.classes), tuned.texts, result))
    record = read_json(folder / f"{key}.json", _Record)
    write_json(folder / "latest.json", record)
    return record.result


def finetuned_results(lm: TextModel, out: Path | None = None) -> dict[str, Result]:
    """The latest result of each task that was fine-tuned from these weights."""
    return {folder.name: record.result for folder, record in _records(lm, out).items()}


def load_finetuned(lm: TextModel, task: str, out: Path | None = None) -> FineTuned:
    """The model behind a task's latest result. Nothing in the folder is executed."""
    folders = {folder.name: (folder, record) for folder, record in _records(lm, out).items()}
    if task not in folders:
        raise UrchinError(
            f"There is no model fine-tuned on {task}; there is: {', '.join(folders) or 'none'}. Run `urchin finetune`."
        )
    folder, record = folders[task]
    protocol = record.result.protocol
    like = eqx.filter_eval_shape(build_classifier, lm.model, protocol.head, len(record.classes), jax.random.key(0))
    classifier = load_weights(folder / f"{record.key}.safetensors", like)
    return FineTuned(classifier, lm.tokenizer, record.classes, protocol, record.texts)


def _records(lm: TextModel, out: Path | None) -> dict[Path, _Record]:
    paths = sorted(root.glob("*/latest.json")) if (root := _root(lm, out)) else []
    weights = _weights_hash(lm) if paths else None
    records = {path.parent: read_json(path, _Record) for path in paths}
    return {folder: record for folder, record in records.items() if record.pretrained == weights}


def _root(lm: TextModel, out: Path | None) -> Path | None:
    return out or (lm.run and lm.run.path / "finetuned")


def _weights_hash(lm: TextModel) -> str:
    """That of the model's safetensors file."""
    arrays = {name: np.asarray(array, order="C") for name, array in named_arrays(lm.model).items()}
    return hashlib.sha256(safetensors.numpy.save(arrays)).hexdigest()
