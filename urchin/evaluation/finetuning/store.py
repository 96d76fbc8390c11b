"""Fine-tuned models and their results, kept so that no finished task is done twice.

finetuned/TASK/KEY.safetensors   the kept epoch's weights
finetuned/TASK/KEY.json          its result; KEY is a hash of the pretrained model, the data and the settings
finetuned/TASK/KEY.resume        an unfinished job's progress
finetuned/TASK/KEY.tokenizer.*   outside a run, the tokenizer, so that the folder opens alone
finetuned/TASK/latest.json       the result that was last asked for, which tables and submissions show
"""

import hashlib
from pathlib import Path
from typing import Annotated

import equinox as eqx
import jax
import msgspec

from urchin.data.atomic import write_atomically
from urchin.data.outputs import check_writable
from urchin.data.tokenizer import Tokenizer, load_tokenizer
from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.cache import ResultCache, checked_name, model_digest
from urchin.evaluation.finetuning.prediction import FineTuned
from urchin.evaluation.finetuning.results import Result
from urchin.evaluation.finetuning.tasks import Task
from urchin.evaluation.finetuning.training import describe_mode, finetune
from urchin.models import LanguageModel, ModelConfig
from urchin.models.task_heads import build_classifier
from urchin.runs.files import read_json, write_json
from urchin.runs.loading import load
from urchin.runs.text_model import TextModel
from urchin.runs.weights import load_weights, save_weights, weights_fingerprint

_LATEST = "latest.json"


class _Record(msgspec.Struct, frozen=True):
    key: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]+$")]
    pretrained: str
    classes: list[str]
    texts: int
    result: Result
    plain: bool = False
    config: ModelConfig | None = None


def finetune_once(lm: TextModel, task: Task, mode: Mode = Serial(), out: Path | None = None) -> Result:
    """Fine-tune and store the outcome, unless this very job is stored. An interrupted job resumes.

    `out` holds a folder for each task. By default it is `finetuned/` in the run whose final model `lm` is, and any
    other model's outcome is not stored.
    """
    in_run = _run_folder(lm)
    if (root := out or in_run) is None:
        return finetune(lm, task, mode)[1]
    folder, weights, alone = root / checked_name(task.name), weights_fingerprint(lm.model), root.resolve() != in_run
    # What was added since release 0.1.0 enters the key only where it applies, so that its finished tasks are found.
    settings = {name: value for name, value in msgspec.structs.asdict(task.protocol).items() if value != "best"}
    job = [weights, settings, describe_mode(mode), task.train, task.valid]
    job += [*([] if task.official else [task.test]), *([model_digest(lm)] if alone else [])]
    key = hashlib.sha256(msgspec.json.encode(job)).hexdigest()[:16]
    latest = read_json(folder / _LATEST, _Record) if (folder / _LATEST).exists() else None  # never a user's own file
    if not all((folder / f"{key}.{kind}").exists() for kind in ("json", "safetensors")):
        try:
            check_writable(folder)
        except UrchinError as error:
            raise UrchinError(f"{error} To store the task elsewhere, give --out.") from error
        tuned, result = finetune(lm, task, mode, checkpoint=folder / f"{key}.resume")
        save_weights(folder / f"{key}.safetensors", tuned.classifier)
        if alone:
            write_atomically(folder / f"{key}.{lm.tokenizer.file_name}", lm.tokenizer.serialized)
        config = _config_of(lm) if alone else None
        record = _Record(key, weights, list(tuned.classes), tuned.texts, result, tuned.plain, config)
        write_json(folder / f"{key}.json", record)
        (folder / f"{key}.resume").unlink(missing_ok=True)
    if (record := read_json(folder / f"{key}.json", _Record)) != latest:
        write_json(folder / _LATEST, record)
    return record.result


def finetuned_results(lm: TextModel, out: Path | None = None) -> dict[str, Result]:
    """The latest result of each task that was fine-tuned from these weights."""
    return {folder.name: record.result for folder, record in _records(lm, out).items()}


def load_finetuned(lm: TextModel, task: str, out: Path | None = None) -> FineTuned:
    """The model behind a task's latest result. Nothing in the folder is executed."""
    folder, record = _choose(_records(lm, out), task)
    return _load(folder, record, lm.model, lm.tokenizer)


def open_finetuned(source: str | Path, task: str) -> FineTuned:
    """`load_finetuned` for a run folder, or for the folder that `urchin finetune --out` named."""
    if records := _latest(Path(source).expanduser() / "finetuned"):
        folder, record = _choose(records, task)
        if record.config is not None:
            like = eqx.filter_eval_shape(record.config.build, jax.random.key(0))
            return _load(folder, record, like, load_tokenizer(next(folder.glob(f"{record.key}.tokenizer.*"), folder)))
        if any(folder.glob(f"{record.key}.tokenizer.*")):
            raise UrchinError(f"No config builds the model in {folder}. Open it in Python, with load_finetuned.")
    return load_finetuned(load(source), task)


def _choose(records: dict[Path, _Record], task: str) -> tuple[Path, _Record]:
    for folder, record in records.items():
        if folder.name == task:
            return folder, record
    present = ", ".join(folder.name for folder in records) or "none"
    raise UrchinError(f"There is no model fine-tuned on {task}; there is: {present}. Run `urchin finetune`.")


def _load(folder: Path, record: _Record, model: LanguageModel, tokenizer: Tokenizer) -> FineTuned:
    protocol = record.result.protocol
    like = eqx.filter_eval_shape(build_classifier, model, protocol.head, len(record.classes), jax.random.key(0))
    classifier = load_weights(folder / f"{record.key}.safetensors", like)
    return FineTuned(classifier, tokenizer, record.classes, protocol, record.texts, record.plain)


def _records(lm: TextModel, out: Path | None) -> dict[Path, _Record]:
    records = _latest(root) if (root := out or _run_folder(lm)) else {}
    weights = weights_fingerprint(lm.model) if records else None
    return {folder: record for folder, record in records.items() if record.pretrained == weights}


def _latest(root: Path) -> dict[Path, _Record]:
    return {path.parent: read_json(path, _Record) for path in sorted(root.glob(f"*/{_LATEST}"))}


def _run_folder(lm: TextModel) -> Path | None:
    """A checkpoint or an edited model must not displace the final model's results."""
    run = lm.run and ResultCache(lm.run.path, lm).own_run
    return run and run.path / "finetuned"


def _config_of(lm: TextModel) -> ModelConfig | None:
    """An edited model has none. Its tasks open only beside the model itself."""
    try:
        return lm.checked_config()
    except UrchinError:
        return None
