"""Fine-tuning one task: every weight trains, and the best epoch is kept."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Integer, PRNGKeyArray
from tqdm import tqdm

from urchin.dynamics import Mode, Parallel, Serial
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.batching import Packed, pack
from urchin.evaluation.finetuning.encoding import Encoded, encode
from urchin.evaluation.finetuning.prediction import FineTuned, span_logits
from urchin.evaluation.finetuning.results import Result, measure
from urchin.evaluation.finetuning.tasks import Example, Task
from urchin.evaluation.finetuning.vocabulary import UsedRows
from urchin.models.task_heads import Classifier, build_classifier, embedding_of
from urchin.runs.text_model import TextModel
from urchin.training.step import Metrics, TrainState, make_step

LEAST_GAIN = 0.1
"""Points by which an epoch must beat the best so far to renew the patience."""
MOST_ACTIVATIONS = 450_000
"""Past about this many tokens x width, a step's scratch memory is mapped afresh each time, which halves its speed."""


def finetune(pretrained: TextModel, task: Task, mode: Mode = Serial()) -> tuple[FineTuned, Result]:
    """Train a copy of `pretrained` on `task`. Progress goes to standard error."""
    began, protocol, classes = time.perf_counter(), task.protocol, task.classes
    if len(task.train) < protocol.batch_size:
        raise UrchinError(
            f"{task.name}: {len(task.train)} training examples do not fill a batch of {protocol.batch_size}. "
            "Add more, or lower --batch-size."
        )
    train, valid = (
        encode(pretrained.tokenizer, [example.parts for example in part], protocol) for part in (task.train, task.valid)
    )
    answers = np.concatenate(_targets(task.valid, valid, classes))
    head_key, dropout_key = jax.random.split(jax.random.key(protocol.seed))
    start = build_classifier(pretrained.model, protocol.head, len(classes), head_key)
    used = UsedRows.of([*train, *valid])
    valid = used.renumber(valid)

    history: list[float] = []
    best, predictions, waited = start, answers, 0
    targets = _targets(task.train, train, classes)
    for classifier in _epochs(used.narrow(start), used.renumber(train), targets, task, mode, dropout_key):
        logits = span_logits(classifier, valid, mode)
        if not np.isfinite(logits).all():
            raise UrchinError(f"{task.name}: epoch {len(history) + 1} gave values that are not finite. Lower --rate.")
        record, score = max(history, default=-np.inf), measure(protocol.metric, logits.argmax(1), answers)
        history.append(score)
        if score > record:
            best, predictions = used.widen(classifier, start), logits.argmax(1)
        waited = 0 if score > record + LEAST_GAIN else waited + 1
        if waited == protocol.patience:
            break

    groups = np.repeat([example.group for example in task.valid], [example.spans for example in valid])
    result = Result(
        score=max(history),
        groups={
            name: measure(protocol.metric, predictions[groups == name], answers[groups == name])
            for name in np.unique(groups[groups != ""]).tolist()
        },
        constant=max(measure(protocol.metric, np.full_like(answers, label), answers) for label in range(len(classes))),
        epoch=history.index(max(history)) + 1,
        history=history,
        predictions=[classes[index] for index in predictions],
        mode=describe_mode(mode),
        protocol=protocol,
        notes=task.notes,
        partial=task.partial,
        seconds=time.perf_counter() - began,
    )
    texts = 0 if protocol.head == "tagger" else len(task.train[0].parts)
    return FineTuned(best, pretrained.tokenizer, classes, protocol, texts), result


def describe_mode(mode: Mode) -> str:
    """A mode in words. Modes that compute the same thing still differ in their rounding."""
    name = type(mode).__name__.lower()
    return f"{name}, {mode.sweeps} sweeps" if isinstance(mode, Parallel) and mode.sweeps else name


def _targets(examples: Sequence[Example], encoded: Sequence[Encoded], classes: Sequence[str]) -> list[np.ndarray]:
    """Class numbers for the labels that survive the cut. A label unseen in training matches no prediction."""
    number = {label: index for index, label in enumerate(classes)}
    return [
        np.array([number.get(label, -1) for label in example.labels[: coded.spans]], np.int32)
        for example, coded in zip(examples, encoded, strict=True)
    ]


def _epochs(
    classifier: Classifier,
    examples: Sequence[Encoded],
    targets: Sequence[np.ndarray],
    task: Task,
    mode: Mode,
    key: PRNGKeyArray,
) -> Iterator[Classifier]:
    """The classifier after each epoch. Its arrays last only until the next epoch begins."""
    protocol, generator = task.protocol, np.random.default_rng(task.protocol.seed)
    steps = len(examples) // protocol.batch_size
    shuffles = [generator.permutation(len(examples))[: steps * protocol.batch_size] for _ in range(protocol.epochs)]
    order = np.reshape(shuffles, (-1, protocol.batch_size))
    room = np.array([len(labels) for labels in targets])[order].sum(1).max()
    batches = pack([[examples[index] for index in batch] for batch in order])
    rates = protocol.rates(len(order))
    state = TrainState.new(classifier, _optimiser(0.0, protocol.weight_decay, protocol.clip), key)
    with tqdm(total=len(order), desc=task.name, unit="step", leave=False, file=sys.stderr, disable=None) as bar:
        for step, (batch, packed) in enumerate(zip(order, batches, strict=True)):
            labels = np.concatenate([targets[index] for index in batch])
            inputs = packed, np.pad(labels, (0, room - len(labels)), constant_values=-1), np.asarray(rates[step])
            state = _update(inputs, state, mode, protocol.weight_decay, protocol.clip)
            bar.update()
            if (step + 1) % steps == 0:
                yield state.model


def _optimiser(rate: float | Array, weight_decay: float, clip: float | None) -> optax.GradientTransformation:
    clipping = optax.identity() if clip is None else optax.clip_by_global_norm(clip)
    return optax.chain(clipping, optax.adamw(rate, weight_decay=weight_decay))


@eqx.filter_jit(donate="all-except-first")
def _update(
    inputs: tuple[Packed, Integer[Any, " spans"], Float[Any, ""]],
    state: TrainState,
    mode: Mode,
    weight_decay: float,
    clip: float | None,
) -> TrainState:
    """One step. The rate is an input, not a schedule, so tasks of any size share a compilation."""
    packed, labels, rate = inputs
    parts = _parts(packed.tokens.size * embedding_of(state.model.backbone).shape[1])

    def objective(classifier: Classifier, part: Packed, key: PRNGKeyArray) -> tuple[Array, Metrics]:
        logits, _ = classifier(*part, len(labels), mode=mode, key=key)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
        present = jax.ops.segment_sum(jnp.ones(part.span.size), part.span.ravel(), len(labels)) > 0
        return parts * jnp.sum(losses, where=present) / jnp.sum(labels >= 0), {}

    return make_step(objective, _optimiser(rate, weight_decay, clip), parts)(state, packed)[0]


def _parts(activations: int) -> int:
    """How many parts to take a batch's gradient in. The gradient is the same."""
    if jax.default_backend() != "cpu" or activations <= MOST_ACTIVATIONS:
        return 1
    return 2 if activations <= 2 * MOST_ACTIVATIONS else 4
