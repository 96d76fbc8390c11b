"""Fine-tuning one task: every weight trains, and one epoch's model is kept."""

import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Integer
from tqdm import tqdm

from urchin.dynamics import Mode, Parallel, Serial
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.batching import Packed, pack
from urchin.evaluation.finetuning.encoding import Encoded, encode
from urchin.evaluation.finetuning.holdout import Split, split
from urchin.evaluation.finetuning.prediction import FineTuned, span_logits
from urchin.evaluation.finetuning.results import Result, measure
from urchin.evaluation.finetuning.tasks import Example, Protocol, Task
from urchin.evaluation.finetuning.update import AdamW, update
from urchin.evaluation.finetuning.vocabulary import UsedRows, copy_of
from urchin.models.task_heads import Classifier, build_classifier
from urchin.runs.text_model import TextModel
from urchin.runs.weights import load_weights, save_weights
from urchin.training.interrupts import deferred_interrupts
from urchin.training.machine import cores
from urchin.training.step import TrainState

LEAST_GAIN = 0.1
"""Points by which an epoch must beat the best so far to renew the patience."""
SAVE_EVERY = 30.0
"""Seconds."""


class _Progress(NamedTuple):
    """All that resuming needs. An epoch that has not ended predicts -1."""

    state: TrainState
    best: Classifier
    predictions: Integer[Any, "epochs labels"]


class _Job(NamedTuple):
    """A task as token ids. `answers` has a class for each label of the `checked` examples, and so has `chooses`."""

    task: Task
    train: Sequence[Encoded]
    targets: Sequence[np.ndarray]
    checked: Sequence[Encoded]
    answers: np.ndarray
    chooses: np.ndarray

    def score(self, predictions: np.ndarray, where: np.ndarray) -> float:
        return measure(self.task.protocol.metric, predictions[where], self.answers[where])


def finetune(
    pretrained: TextModel, task: Task, mode: Mode = Serial(), *, checkpoint: Path | None = None
) -> tuple[FineTuned, Result]:
    """Train a copy of `pretrained` on `task`. Progress goes to standard error.

    With a `checkpoint` file, which must be this job's alone, an interrupted call resumes and ends where an unbroken one
    does. Ctrl-C and SIGTERM save it, then raise `KeyboardInterrupt`.
    """
    began, protocol, classes, rows = time.perf_counter(), task.protocol, task.classes, split(task)
    if len(rows.train) < protocol.batch_size:
        raise UrchinError(
            f"{task.name}: {len(rows.train)} training examples do not fill a batch of {protocol.batch_size}. "
            "Add more, or lower --batch-size."
        )
    train, checked = (
        encode(pretrained.tokenizer, [example.parts for example in part], protocol)
        for part in (rows.train, rows.checked)
    )
    head_key, dropout_key = jax.random.split(jax.random.key(protocol.seed))
    start = build_classifier(pretrained.model, protocol.head, len(classes), head_key)
    used = UsedRows.of([*train, *checked], start)
    job = _Job(
        task,
        used.renumber(train),
        _targets(rows.train, train, classes),
        used.renumber(checked),
        np.concatenate(_targets(rows.checked, checked, classes)),
        np.repeat(rows.chooses, [example.spans for example in checked]),
    )
    state = TrainState.new(used.narrow(start), _optimiser(task).at(0.0), dropout_key)
    best, predictions, history = _train(job, state, mode, checkpoint)

    texts = 0 if protocol.head == "tagger" else len(task.train[0].parts)
    tuned = FineTuned(used.widen(best, start), pretrained.tokenizer, classes, protocol, texts, not task.official)
    return tuned, _result(job, rows, predictions, history, mode, time.perf_counter() - began)


def describe_mode(mode: Mode) -> str:
    """A mode in words. Modes that compute the same thing still differ in their rounding."""
    name = type(mode).__name__.lower()
    return f"{name}, {mode.sweeps} sweeps" if isinstance(mode, Parallel) and mode.sweeps else name


def _train(
    job: _Job, state: TrainState, mode: Mode, checkpoint: Path | None
) -> tuple[Classifier, np.ndarray, list[float]]:
    """The kept epoch's classifier and predictions, and every epoch's score on the examples that choose."""
    name, protocol = job.task.name, job.task.protocol
    best, predictions = copy_of(state.model), np.full((protocol.epochs, len(job.answers)), -1, np.int16)
    if checkpoint is not None and checkpoint.exists():
        with suppress(UrchinError):  # A damaged file costs only the steps in it.
            state, best, saved = load_weights(checkpoint, _Progress(state, best, predictions))
            predictions = np.array(saved)
            print(f"{name}: resuming at step {state.step}.", file=sys.stderr)
    history = [job.score(epoch, job.chooses) for epoch in predictions if epoch.max() >= 0]

    steps, done, optimiser = len(job.train) // protocol.batch_size, int(state.step), _optimiser(job.task)
    total, save_at = steps * protocol.epochs, time.monotonic() + SAVE_EVERY
    bar = tqdm(initial=done, total=total, desc=name, unit="step", leave=False, file=sys.stderr, disable=None)
    with bar, deferred_interrupts() as stop, ThreadPoolExecutor(cores()) as threads:
        for batch in islice(_batches(job), done, None):
            if stop.is_set() or _out_of_patience(history, protocol):
                break
            state, done = update(state, *batch, optimiser, mode, threads), done + 1
            bar.update()
            if done % steps == 0:
                logits = span_logits(state.model, job.checked, mode)
                if not np.isfinite(logits).all():
                    raise UrchinError(f"{name}: epoch {done // steps} gave values that are not finite. Lower --rate.")
                predictions[len(history)] = logits.argmax(1)
                history.append(job.score(predictions[len(history)], job.chooses))
                best = copy_of(state.model) if _kept(history, protocol) == len(history) - 1 else best
            if checkpoint is not None and time.monotonic() > save_at:
                save_weights(checkpoint, _Progress(state, best, predictions))
                save_at = time.monotonic() + SAVE_EVERY
    if stop.is_set():
        if checkpoint is None:
            raise KeyboardInterrupt
        save_weights(checkpoint, _Progress(state, best, predictions))
        raise KeyboardInterrupt(f"Saved {name} at step {done} of {total}. Run the same command to resume.")
    return best, predictions[_kept(history, protocol)], history


def _batches(job: _Job) -> Iterator[tuple[Packed, np.ndarray, np.ndarray]]:
    """Every step's texts, labels and learning rate."""
    protocol, size = job.task.protocol, len(job.train)
    generator, whole = np.random.default_rng(protocol.seed), size - size % protocol.batch_size
    order = np.reshape([generator.permutation(size)[:whole] for _ in range(protocol.epochs)], (-1, protocol.batch_size))
    room = np.array([len(labels) for labels in job.targets])[order].sum(1).max()
    batches = pack([[job.train[index] for index in batch] for batch in order])
    for batch, packed, rate in zip(order, batches, protocol.rates(len(order)), strict=True):
        labels = np.concatenate([job.targets[index] for index in batch])
        yield packed, np.pad(labels, (0, room - len(labels)), constant_values=-1), np.asarray(rate)


def _optimiser(task: Task) -> AdamW:
    return AdamW(task.protocol.weight_decay, decay_vectors=task.official, clip=task.protocol.clip)


def _kept(history: Sequence[float], protocol: Protocol) -> int:
    return int(np.argmax(history)) if protocol.keep == "best" else len(history) - 1


def _out_of_patience(history: Sequence[float], protocol: Protocol) -> bool:
    if protocol.patience is None or len(history) <= protocol.patience:
        return False
    return not (np.diff(np.maximum.accumulate(history))[-protocol.patience :] > LEAST_GAIN).any()


def _targets(examples: Sequence[Example], encoded: Sequence[Encoded], classes: Sequence[str]) -> list[np.ndarray]:
    """Class numbers for the labels that survive the cut. A label unseen in training matches no prediction."""
    number = {label: index for index, label in enumerate(classes)}
    return [
        np.array([number.get(label, -1) for label in example.labels[: coded.spans]], np.int32)
        for example, coded in zip(examples, encoded, strict=True)
    ]


def _result(
    job: _Job, rows: Split, predictions: np.ndarray, history: list[float], mode: Mode, seconds: float
) -> Result:
    task, classes, spans = job.task, job.task.classes, [example.spans for example in job.checked]
    scores, groups = np.repeat(rows.scores, spans), np.repeat([example.group for example in rows.checked], spans)
    constants = (job.score(np.full_like(job.answers, label), scores) for label in range(len(classes)))
    return Result(
        score=job.score(predictions, scores) if scores.any() else None,
        groups={
            name: job.score(predictions, scores & (groups == name))
            for name in np.unique(groups[scores & (groups != "")]).tolist()
        },
        constant=max(constants) if scores.any() else None,
        epoch=_kept(history, task.protocol) + 1,
        history=history,
        predictions=[classes[index] for index in predictions],
        mode=describe_mode(mode),
        protocol=task.protocol,
        notes=(*task.notes, *rows.notes),
        partial=task.partial,
        seconds=seconds,
    )
