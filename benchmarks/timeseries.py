"""The classifier on the archive's problems: the paper's protocol, beside a GRU and MiniRocket, and each mechanism."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from cyclopts import Parameter
from jaxtyping import Array, PRNGKeyArray
from scipy import stats

from benchmarks.mechanisms import MECHANISMS
from benchmarks.report import mean_and_deviation, table
from benchmarks.timing import seconds
from urchin.cli import run_command
from urchin.cli.options import Settings
from urchin.data.timeseries import Cases, read_problem
from urchin.dynamics import Mode, Parallel, Serial
from urchin.experiments.timeseries import PAPER_SEEDS, ClassifierConfig, paper_split, plan_training, prepare
from urchin.models import Context, Info, count_parameters
from urchin.models.gru import GRULayer
from urchin.models.sublayers import dropout
from urchin.runs.classifier import Description, TrainedClassifier
from urchin.training import TrainState
from urchin.training.classification import Draws
from urchin.training.loop import STEPS_PER_CALL, compile_steps, stack_batches

PAPER_PROBLEMS = ("SelfRegulationSCP1", "SelfRegulationSCP2")
OTHER_PROBLEMS = ("ACSF1", "AtrialFibrillation", "BasicMotions", "Epilepsy", "JapaneseVowels", "RacketSports")
SEEDS = range(PAPER_SEEDS)

Splits = Sequence[tuple[Cases, Cases]]
"""For each seed, the cases to train on and those to score."""


class GRUClassifier(eqx.Module):
    """The classifier with a GRU in place of its encoder and region. It reads the same tokens."""

    layer: GRULayer
    head: eqx.nn.Linear
    dropout: float = eqx.field(static=True)

    def rest(self) -> Array:
        return jnp.zeros(self.layer.cell.hidden_size)

    def __call__(
        self, state: Array, tokens: Array, valid: Array, *, mode: Mode = Serial(), key: PRNGKeyArray | None = None
    ) -> tuple[Array, Array, Info]:
        state, hidden, _ = self.layer(state, tokens, Context(valid))
        pooled = (dropout(hidden, self.dropout, key) * valid[:, None]).sum(0) / jnp.maximum(valid.sum(), 1)
        return state, self.head(pooled), Info()


def same_size_gru(like: Description, key: PRNGKeyArray) -> GRUClassifier:
    """The GRU whose size is nearest to that of the described model."""
    features, classes, size = (
        len(like.patcher.mean),
        len(like.classes),
        count_parameters(jax.eval_shape(like.build, key)),
    )
    width = min(range(1, 512), key=lambda n: abs(3 * n * (features + n) + (4 + classes) * n + classes - size))
    head = jax.tree.map(jnp.zeros_like, eqx.nn.Linear(width, classes, key=key))
    return GRUClassifier(GRULayer(eqx.nn.GRUCell(features, width, key=key)), head, like.model.dropout)


class Outcome(NamedTuple):
    """Each seed's accuracy, and the last seed's model with its seconds of training, which leave compilation out."""

    accuracies: list[float]
    trained: TrainedClassifier
    seconds: float


def train_each(config: ClassifierConfig, splits: Splits, gru: bool = False) -> Outcome:
    """What `train_classifier` computes, with one compilation for all seeds."""
    description = prepare(config, splits[0][0])[0]
    start, step = plan_training(config, partial(same_size_gru, description) if gru else description.build)
    start, advance, accuracies, ends = jax.jit(start), compile_steps(step), [], []

    def train(state: TrainState, draws: Draws) -> None:
        for first in range(0, config.steps, STEPS_PER_CALL):
            group = [draws[index] for index in range(first, min(first + STEPS_PER_CALL, config.steps))]
            state = advance(state, stack_batches(group), len(group))[0]
        ends.append(jax.block_until_ready(state.model))

    for seed, (cases, scored) in enumerate(splits):
        description, labelled = prepare(config, cases)
        took = seconds(partial(train, start(seed), Draws(labelled, config.batch_size, seed)))
        trained = TrainedClassifier(ends[-1], description.patcher, description.classes)
        accuracies.append(trained.accuracy(scored))
    return Outcome(accuracies, trained, took)


def minirocket(splits: Splits) -> list[float]:
    """aeon's MiniRocket with its defaults. Shorter series are padded with zeros, since it needs one length."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    def accuracy(seed: int, train: Cases, scored: Cases) -> float:
        length = max(map(len, train.series + scored.series))
        known, new = (
            np.stack([np.pad(each, ((0, length - len(each)), (0, 0))).T for each in cases.series])
            for cases in (train, scored)
        )
        fitted = MiniRocketClassifier(random_state=seed).fit(known, np.array(train.labels))
        return 100 * fitted.score(new, np.array(scored.labels))

    return [accuracy(seed, *split) for seed, split in enumerate(splits)]


def paper_splits(folder: Path, validation: bool) -> Splits:
    train, test = read_problem(folder)
    splits = (paper_split(train + test, seed) for seed in SEEDS)
    return [(split.train, split.validation if validation else split.test) for split in splits]


def paper(data: Path, validation: bool, config: ClassifierConfig) -> Iterator[Sequence[str]]:
    yield "Problem", "Accuracy", "Parameters", "p against 50%"
    for name in PAPER_PROBLEMS:
        splits = paper_splits(data / name, validation)
        found, (train, scored) = train_each(config, splits), splits[0]
        # The splits overlap, so the variance takes Nadeau and Bengio's correction.
        error = stdev(found.accuracies) * math.sqrt(1 / len(SEEDS) + len(scored) / len(train))
        chance = 2 * stats.t.sf(abs(fmean(found.accuracies) - 50) / error, len(SEEDS) - 1)
        size = count_parameters(found.trained.model)
        yield name, mean_and_deviation(found.accuracies, 1), f"{size:,}", f"{chance:.2g}"


def archive(data: Path, validation: bool, config: ClassifierConfig) -> Iterator[Sequence[str]]:
    yield "Problem", "Parameters", "urchin", "GRU", *(() if validation else ("MiniRocket",))
    means = []
    for name in OTHER_PROBLEMS:
        train, test = read_problem(data / name)
        splits = [tuple(train.split((3, 1), seed)) if validation else (train, test) for seed in SEEDS]
        ours = train_each(config, splits)
        columns = [ours.accuracies, train_each(config, splits, gru=True).accuracies]
        columns += [] if validation else [minirocket(splits)]
        means.append(list(map(fmean, columns)))
        yield name, f"{count_parameters(ours.trained.model):,}", *(mean_and_deviation(each, 1) for each in columns)
    yield "Mean", "", *(f"{mean:.1f}" for mean in np.mean(means, 0))


def mechanisms(data: Path, validation: bool, config: ClassifierConfig) -> Iterator[Sequence[str]]:
    yield "Mechanism", f"Accuracy on {PAPER_PROBLEMS[0]}", "Cases a second", "Sweeps"
    splits = paper_splits(data / PAPER_PROBLEMS[0], validation)
    for name, settings in MECHANISMS.items():
        found = train_each(config.with_settings(settings), splits)
        model, inputs = found.trained.model, found.trained.patcher.batch(splits[-1][1].series)
        sweeps = jax.jit(jax.vmap(lambda *row, model=model: model(model.rest(), *row, mode=Parallel())[2].sweeps))
        speed = config.steps * config.batch_size / found.seconds
        yield name, mean_and_deviation(found.accuracies, 1), f"{round(speed, -2):,.0f}", f"{sweeps(*inputs).mean():.1f}"


TABLES = {"paper": paper, "archive": archive, "mechanisms": mechanisms}


def main(
    *,
    data: Path,
    only: Annotated[list[str] | None, Parameter(consume_multiple=1, choices=list(TABLES))] = None,
    validation: bool = False,
    settings: Settings = None,
) -> None:
    """Measure the time-series classifier.

    Args:
        data: Holds a folder for each problem.
        only: Make only these tables.
        validation: Score validation cases and no test case, to choose settings.
    """
    for name in only or TABLES:
        header, *rows = TABLES[name](data, validation, ClassifierConfig().with_settings(settings or {}))
        print(table(header, rows), end="\n\n", flush=True)


if __name__ == "__main__":
    run_command(main)
