"""A trained time-series classifier, and its place in a run folder."""

import dataclasses
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import msgspec
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from urchin.data.patches import Patcher
from urchin.data.timeseries import Cases, as_series
from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.inference.padding import pad_to, padded_size
from urchin.models.classifier import Progress, SeriesClassifier, SeriesClassifierConfig
from urchin.runs.files import read_json
from urchin.runs.folder import Run
from urchin.runs.weights import load_weights

KIND = "classifier"
ROWS = 64
"""The most series that one compiled call takes."""


class Description(msgspec.Struct, frozen=True):
    """model.json: the architecture, how samples become tokens, and the classes in the order of the logits."""

    model: SeriesClassifierConfig
    patcher: Patcher
    classes: tuple[str, ...]

    def build(self, key: PRNGKeyArray) -> SeriesClassifier:
        """A new model of this description."""
        return self.model.build(key, len(self.patcher.mean), len(self.classes))


@dataclasses.dataclass(frozen=True)
class TrainedClassifier:
    """Labels series of any length. Each is a [time, channels] array, with NaN for a missing value."""

    model: Any
    patcher: Patcher
    classes: tuple[str, ...]

    def probabilities(self, series: Iterable[ArrayLike], mode: Mode = Serial()) -> Float[np.ndarray, "cases classes"]:
        """One row for each series, in the order of `classes`."""
        checked = [as_series(each, len(self.patcher.start), f"Series {n}") for n, each in enumerate(series)]
        found = np.zeros((len(checked), len(self.classes)), np.float32)
        order = np.argsort([len(each) for each in checked])
        for start in range(0, len(checked), ROWS):
            rows = order[start : start + ROWS]
            tokens, valid = self.patcher.batch([checked[row] for row in rows])
            sizes = padded_size(np.array(valid.shape)).tolist()
            padded = pad_to(tokens, *sizes), pad_to(valid, *sizes)
            found[rows] = np.asarray(_classify(self.model, *padded, mode))[: len(rows)]
        return found

    def predict(self, series: Iterable[ArrayLike], mode: Mode = Serial()) -> list[str]:
        """Each series' likeliest class."""
        return [self.classes[best] for best in self.probabilities(series, mode).argmax(1)]

    def accuracy(self, cases: Cases, mode: Mode = Serial()) -> float:
        """The share of right labels, in percent. A label that training never saw counts as wrong."""
        return 100 * float(np.mean(np.array(self.predict(cases.series, mode)) == cases.labels))

    def stream(self, samples: Iterable[ArrayLike]) -> Iterator[Float[np.ndarray, " classes"]]:
        """After each sample (one value a channel), the probabilities of the series so far, in constant memory.

        Samples without any value count only once a real one follows, as padding does not count in `probabilities`.
        """
        state, before, patch, gap = self.model.rest(), None, [], 0
        channels, probabilities = len(self.patcher.start), np.full(len(self.classes), 1 / len(self.classes))
        for number, sample in enumerate(samples):
            if np.shape(sample) in ((channels,), ()) and np.isnan(np.asarray(sample, float)).all():
                gap += 1
            else:
                real = as_series([sample], channels, f"Sample {number}")[0]  # pyright: ignore[reportArgumentType]
                for values in chain(repeat(np.full_like(real, np.nan), gap), [real]):
                    patch.append(values)
                    # An unfinished patch is read on trial: the state moves on only once it is full.
                    after, probabilities = _advance(self.model, state, self.patcher.tokens(np.array(patch), before))
                    if len(patch) == self.patcher.patch:
                        state, before, patch = after, self.patcher.fill(np.array(patch), before)[-2:], []
                gap = 0
            yield np.asarray(probabilities)


def load_classifier(path: str | Path) -> TrainedClassifier:
    """Open the run folder of a classifier. Nothing in it is executed."""
    run = Run.open(path)
    if run.kind != KIND:
        raise UrchinError(f"{run.path} holds a {run.kind} run, and this needs a time-series classifier.")
    if not run.weights.exists():
        raise UrchinError(f"{run.path} has no final weights: run its command again to finish it.")
    description = read_json(run.path / "model.json", Description)
    like = eqx.filter_eval_shape(lambda: description.build(jax.random.key(0)))
    return TrainedClassifier(load_weights(run.weights, like), description.patcher, description.classes)


@eqx.filter_jit
def _classify(model: Any, tokens: Any, valid: Any, mode: Mode) -> Array:
    return jax.nn.softmax(jax.vmap(lambda *row: model(model.rest(), *row, mode=mode)[1])(tokens, valid))


@eqx.filter_jit
def _advance(model: SeriesClassifier, state: Progress, token: Any) -> tuple[Progress, Array]:
    state, logits, _ = model(state, token, jax.numpy.ones(1, bool))
    return state, jax.nn.softmax(logits)
