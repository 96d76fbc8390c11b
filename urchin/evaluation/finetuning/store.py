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

from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.prediction import FineTuned
from urchin.evaluation.finetuning.results import Result
from urchin.evaluation.finetuning.tasks import Task
from urchin.evaluation.finetuning.training import describe_mode, finetune
from urchin.models.task_heads import build_classifier
from urchin.runs.files import read_json, write_json
from urchin.runs.folder import Run
from urchin.runs.language import load_text_model
from urchin.runs.weights import load_weights, save_weights


class _Record(msgspec.Struct, frozen=True):
    key: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]+$")]
    pretrained: str
    classes: list[str]
    texts: int
    result: Result


def finetune_in(run: str | Path, task: Task, mode: Mode = Serial()) -> Result:
    """Fine-tune a run's final model and store the outcome, unless this very job is stored already."""
    pretrained, folder, weights = load_text_model(run), _folder(run, task.name), _weights_hash(run)
    job = msgspec.json.encode([weights, task.protocol, describe_mode(mode), task.train, task.valid])
    key = hashlib.sha256(job).hexdigest()[:16]
    if not all((folder / f"{key}.{kind}").exists() for kind in ("json", "safetensors")):
        tuned, result = finetune(pretrained, task, mode)
        save_weights(folder / f"{key}.safetensors", tuned.classifier)
        write_json(folder / f"{key}.json", _Record(key, weights, list(tuned.classes), tuned.texts, result))
    record = read_json(folder / f"{key}.json", _Record)
    write_json(folder / "latest.json", record)
    return record.result


def stored_results(run: str | Path) -> dict[str, Result]:
    """The latest result of each task that was fine-tuned from the run's present weights."""
    return {name: record.result for name, record in _records(run).items()}


def load_finetuned(run: str | Path, task: str) -> FineTuned:
    """The model behind a task's latest result. Nothing in the folder is executed."""
    records = _records(run)
    if task not in records:
        raise UrchinError(
            f"{run} has no model fine-tuned on {task}; it has: {', '.join(records) or 'none'}. Run `urchin finetune`."
        )
    record, pretrained = records[task], load_text_model(run)
    protocol = record.result.protocol
    like = eqx.filter_eval_shape(
        build_classifier, pretrained.model, protocol.head, len(record.classes), jax.random.key(0)
    )
    classifier = load_weights(_folder(run, task) / f"{record.key}.safetensors", like)
    return FineTuned(classifier, pretrained.tokenizer, record.classes, protocol, record.texts)


def _records(run: str | Path) -> dict[str, _Record]:
    paths = sorted(Run.open(run).path.glob("finetuned/*/latest.json"))
    weights = _weights_hash(run) if paths else None
    records = {path.parent.name: read_json(path, _Record) for path in paths}
    return {name: record for name, record in records.items() if record.pretrained == weights}


def _folder(run: str | Path, task: str) -> Path:
    if not re.fullmatch(r"\w[\w.\- ]*", task):
        raise UrchinError(f"{task!r} cannot name a task's folder. Use letters, digits, hyphens and underscores.")
    return Run.open(run).path / "finetuned" / task


def _weights_hash(run: str | Path) -> str:
    with Run.open(run).weights.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
