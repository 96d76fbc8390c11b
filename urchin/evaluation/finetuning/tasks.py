"""What a fine-tuning task is: labelled examples and a protocol."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

import jax
import msgspec
import numpy as np
import optax
from jaxtyping import Float

from urchin.config import Config, Count, Positive, Seed
from urchin.errors import UrchinError
from urchin.models.task_heads import HeadKind

MOST_CLASSES = 1000


class Protocol(Config, frozen=True):
    """How to fine-tune. The defaults are the challenge's for (Super)GLUE, at the URCHIN paper's rate.

    Args:
        head: See `build_classifier`. `"tagger"` labels each word, and the others each text.
        metric: What picks the best epoch and is reported. F1 is for the label "1".
        rate: AdamW's peak learning rate.
        schedule: `"cosine"` climbs for 6% of the steps and falls to a tenth. `"linear"` falls from the peak to zero.
        weight_decay: Decoupled. It spares biases, norms and neurons' parameters, except in an official task.
        clip: The largest norm of the whole gradient, or None.
        epochs: The most passes. Each is shuffled, and drops its last partial batch.
        patience: Stop after this many epochs without a gain above 0.1 points, or None.
        batch_size: Examples in a step.
        length: Texts are cut to this many tokens, separators included.
        seed: Decides the head's initialisation, the order and dropout.
        keep: The epoch whose model is kept and scored. The best is the earliest on ties.
    """

    head: HeadKind = "glue"
    metric: Literal["accuracy", "f1"] = "accuracy"
    rate: Positive = 3e-4
    schedule: Literal["cosine", "linear"] = "cosine"
    weight_decay: Annotated[float, msgspec.Meta(ge=0)] = 0.01
    clip: Positive | None = None
    epochs: Count = 10
    patience: Count | None = None
    batch_size: Count = 32
    length: Annotated[int, msgspec.Meta(ge=4)] = 512
    seed: Seed = 42
    keep: Literal["best", "last"] = "best"

    def __post_init__(self) -> None:
        for field in ("epochs", "batch_size", "rate"):
            if not getattr(self, field) > 0:
                raise UrchinError(f"{field} must be above zero, not {getattr(self, field)}.")

    def rates(self, steps: int) -> Float[np.ndarray, " steps"]:
        """The learning rate at each of `steps` steps."""
        cosine = optax.warmup_cosine_decay_schedule(0, self.rate, int(0.06 * steps), steps, self.rate / 10)
        schedule = cosine if self.schedule == "cosine" else optax.linear_schedule(self.rate, 0, steps)
        return np.asarray(jax.jit(schedule)(np.arange(steps)))


class Example(NamedTuple):
    """One or two texts and their label or, for a tagger, words and a label for each."""

    parts: tuple[str, ...]
    labels: tuple[str, ...]
    group: str = ""
    """Validation examples that name a group are also scored by group."""


@dataclasses.dataclass(frozen=True)
class Task:
    """Examples to train on, examples to check on, and how.

    The score comes from texts that neither trained nor chose the epoch: those of `test`, or without it half of those
    of `valid`. A text that stands in two of the lists serves in only one.

    An `official` task follows the challenge instead: its texts are read verbatim, all of `valid` both chooses and
    scores, and every weight decays. `notes` lists each departure from its data or protocol, and `partial` marks data
    that is not the official set, whose score enters no average.
    """

    name: str
    train: Sequence[Example]
    valid: Sequence[Example]
    protocol: Protocol = dataclasses.field(default_factory=Protocol)
    notes: tuple[str, ...] = ()
    partial: bool = False
    test: Sequence[Example] = ()
    official: bool = False

    def __post_init__(self) -> None:
        classes = self.classes
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise UrchinError(
                f"{self.name}: the training data has {len(classes)} distinct labels. Give from 2 to {MOST_CLASSES}."
            )
        if not self.valid:
            raise UrchinError(f"{self.name}: there is nothing to validate on. Add validation examples.")
        if self.official and self.test:
            raise UrchinError(f"{self.name}: an official task is scored on its validation examples. Drop `test`.")
        if self.protocol.metric == "f1" and classes != ["0", "1"]:
            raise UrchinError(f"{self.name}: F1 needs the labels 0 and 1, not {', '.join(classes[:5])}. Relabel them.")

    @property
    def classes(self) -> list[str]:
        """The sorted training labels."""
        return sorted({label for example in self.train for label in example.labels})

    def with_settings(self, settings: Mapping[str, object]) -> "Task":
        """A copy with some fields of the protocol changed. Its notes say which."""
        protocol, before = self.protocol.with_settings(settings), msgspec.structs.asdict(self.protocol)
        notes = [f"{key} is {value}, not {before[key]}." for key, value in settings.items() if value != before[key]]
        return dataclasses.replace(self, protocol=protocol, notes=(*self.notes, *notes))
