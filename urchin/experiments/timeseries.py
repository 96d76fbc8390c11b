"""Train a time-series classifier, score it, and leave a run folder."""

import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import msgspec
import numpy as np
import optax
from jaxtyping import ArrayLike, PRNGKeyArray

from urchin.analysis.report import write_report
from urchin.config import Config, Count, Positive, Seed
from urchin.data.patches import Form, Patcher
from urchin.data.timeseries import Cases, as_series
from urchin.errors import UrchinError
from urchin.models import count_parameters
from urchin.models.classifier import SeriesClassifierConfig
from urchin.runs.classifier import KIND, Description, TrainedClassifier
from urchin.runs.files import write_json
from urchin.runs.folder import Run
from urchin.training import Callback, OptimiserConfig, TrainState, fit, make_step
from urchin.training.classification import ClassifierObjective, Draws, Labelled
from urchin.training.step import Step

TOKENS = 16
PAPER_SEEDS = 5


class ClassifierConfig(Config, frozen=True, kw_only=True):
    """How to train a classifier. With the cases, it decides the weights.

    Args:
        model: The architecture.
        objective: The mode, the extra losses and STDP.
        optimiser: AdamW and its schedule.
        patch: Samples in a token. By default, as many as make the longest training series 16 tokens at most.
        form: What a token holds: see `Patcher`.
        whiten: Added to each variance before tokens are whitened. None leaves their correlations.
        batch_size: Cases in a step.
        steps: How many steps to train for.
        seed: Decides the starting weights, the batches and dropout.
    """

    model: SeriesClassifierConfig = SeriesClassifierConfig()
    objective: ClassifierObjective = ClassifierObjective()
    optimiser: OptimiserConfig = OptimiserConfig(rate=3e-2, weight_decay=0.05)
    patch: Count | None = None
    form: Form = "summary"
    whiten: Positive | None = 0.01
    batch_size: Count = 32
    steps: Count = 400
    seed: Seed = 0


class Request(msgspec.Struct, frozen=True):
    """What run.json holds. The cases stand as fingerprints, so that a change in them is noticed."""

    settings: ClassifierConfig
    cases: dict[str, str]


class Split(NamedTuple):
    """Cases to train on, to choose settings with, and to report."""

    train: Cases
    validation: Cases
    test: Cases


def paper_split(cases: Cases, seed: int) -> Split:
    """The paper's 70/15/15 split of a problem's pooled cases."""
    return Split(*cases.split((70, 15, 15), seed))


def train_classifier(
    out: str | Path,
    train: Cases,
    test: Cases | None = None,
    config: ClassifierConfig = ClassifierConfig(),
    *,
    validation: Cases | None = None,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Train in the folder `out`, or resume there, and write the summary and the report.

    Args:
        out: A new folder, or one that this same call was training in.
        train: The only cases that the model and its scaling ever see.
        test: Scored once at the end, as `test_accuracy`.
        config: The settings.
        validation: Scored likewise, as `validation_accuracy`. Compare settings by this one.
        callbacks: Each gets the step and the row whenever metrics are logged.
    """
    config = config.with_settings({})
    given = {"train": train, "validation": validation, "test": test}
    parts = {name: cases for name, cases in given.items() if cases is not None}
    for name, cases in parts.items():
        as_series(cases.series[0], train.series[0].shape[1], f"The first {name} case")
    description, labelled = prepare(config, train)
    with Run.claim(out, KIND, Request(config, {name: cases.fingerprint for name, cases in parts.items()})) as run:
        if not (run.summary() and run.weights.exists()):
            write_json(run.path / "model.json", description)
            start, step = plan_training(config, description.build)
            per_step = round(config.batch_size * int(labelled.valid.sum()) / len(train))
            draws = Draws(labelled, config.batch_size, config.seed)
            model, seconds = fit(
                run,
                lambda: start(config.seed),
                step,
                draws,
                config.steps,
                tokens_per_step=per_step,
                callbacks=callbacks,
            )
            trained = TrainedClassifier(model, description.patcher, description.classes)
            run.update_summary(_figures(trained, parts) | {"steps": config.steps, "seconds": seconds})
        write_report(run)
    return run


def run_paper_protocol(out: str | Path, cases: Cases, config: ClassifierConfig = ClassifierConfig()) -> Run:
    """Split `cases` 70/15/15 and train, for five seeds from `config.seed`. Each run goes in `out`/seed_N.

    The summary of `out` has each accuracy's mean and standard deviation, and its metrics are the means over the seeds.
    """
    config = config.with_settings({})
    splits = {seed: paper_split(cases, seed) for seed in range(config.seed, config.seed + PAPER_SEEDS)}
    with Run.claim(out, "repeated classifier", Request(config, {"pooled": cases.fingerprint})) as whole:
        runs = []
        for seed, (train, validation, test) in splits.items():
            print(f"Seed {seed}.", file=sys.stderr)
            seeded = config.with_settings({"seed": seed})
            runs.append(train_classifier(whole.path / f"seed_{seed}", train, test, seeded, validation=validation))
        summaries = [run.summary() for run in runs]
        figures = {"seeds": list(splits), "parameters": summaries[0]["parameters"]}
        for name in ("test_accuracy", "validation_accuracy"):
            values = [summary[name] for summary in summaries]
            figures |= {
                name: statistics.mean(values),
                f"{name}_sd": statistics.stdev(values),
                f"{name}_by_seed": values,
            }
        whole.write_metrics(_mean_curves(runs))
        whole.update_summary(figures | {"notes": sorted({note for summary in summaries for note in summary["notes"]})})
        write_report(whole)
    return whole


def prepare(config: ClassifierConfig, train: Cases) -> tuple[Description, Labelled]:
    """The model that these training cases call for, and the cases as its tokens."""
    classes, labels = np.unique(train.labels, return_inverse=True)
    if len(classes) < 2:
        raise UrchinError(
            f"Every training case is labelled {train.labels[0]!r}. A classifier needs two classes or more."
        )
    longest = max(map(len, train.series))
    if (config.patch or 1) > longest:
        raise UrchinError(f"A patch of {config.patch} samples is longer than every series. Use {longest} at most.")
    patcher = Patcher.fit(train.series, config.patch or -(-longest // TOKENS), config.form, config.whiten)
    labelled = Labelled(*patcher.batch(train.series), labels.astype(np.int32))
    return Description(config.model, patcher, tuple(classes.tolist())), labelled


def plan_training(
    config: ClassifierConfig, build: Callable[[PRNGKeyArray], Any]
) -> tuple[Callable[[ArrayLike], TrainState], Step]:
    """The first state for a seed, and the step, for the model that `build` makes."""
    optimiser = config.optimiser.build(config.steps)
    if config.objective.stdp is not None:
        optimiser = optax.chain(optimiser, config.objective.stdp.build())

    def start(seed: ArrayLike) -> TrainState:
        model_key, key = jax.random.split(jax.random.key(seed))
        return TrainState.new(build(model_key), optimiser, key)

    return start, make_step(config.objective, optimiser)


def _figures(trained: TrainedClassifier, parts: dict[str, Cases]) -> dict[str, Any]:
    figures, notes = {}, []
    for name, cases in parts.items():
        figures |= {f"{name}_accuracy": trained.accuracy(cases), f"{name}_cases": len(cases)}
        if unseen := sorted(set(cases.labels) - set(trained.classes)):
            notes.append(f"No training case is labelled {', '.join(unseen)}, so those {name} cases count as wrong.")
    return figures | {"parameters": count_parameters(trained.model), "patch": trained.patcher.patch, "notes": notes}


def _mean_curves(runs: list[Run]) -> list[dict[str, Any]]:
    logs = [{row["step"]: row for row in run.metrics()} for run in runs]
    shared = [step for step in logs[0] if all(step in log for log in logs)]  # a checkpoint logs a row of its own
    return [{name: statistics.mean(log[step][name] for log in logs) for name in logs[0][step]} for step in shared]
