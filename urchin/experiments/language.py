"""Train a language model on a corpus, score it on dev text, and leave a run folder."""

import dataclasses
import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import optax

from urchin.analysis.activity import measure_activity, sample_windows
from urchin.data.batches import batches, steps_per_epoch
from urchin.data.cache import TokenStream, tokenize
from urchin.data.corpus import Corpus
from urchin.data.tokenizer import Tokenizer
from urchin.data.tokenizer_training import train_tokenizer
from urchin.data.tracks import Track
from urchin.errors import UrchinError
from urchin.experiments.presets import PRESETS, TrainConfig
from urchin.models import ModelConfig, count_parameters
from urchin.runs import language
from urchin.runs.folder import Run
from urchin.runs.text_model import TextModel
from urchin.training import Callback, Placement, TrainState, fit, make_step
from urchin.training.devices import is_first_host, wait_for_hosts
from urchin.training.step import Step


class Request(msgspec.Struct, frozen=True):
    """What run.json holds. Text and tokenizer stand as fingerprints, so that a change in them is noticed."""

    settings: TrainConfig
    track: str | None
    train_text: str
    dev_text: str
    tokenizer: str | None


class Plan(NamedTuple):
    """The arguments of `fit` that a `TrainConfig` decides."""

    start: Callable[[], TrainState]
    step: Step
    steps: int


def pretrain(
    config: TrainConfig,
    train: Corpus,
    dev: Corpus | None = None,
    tokenizer: Tokenizer | None = None,
    *,
    out: str | Path | None = None,
    track: Track | None = None,
    official: bool = False,
    callbacks: Sequence[Callback] = (),
    placement: Placement = Placement(),
) -> TextModel:
    """Train a language model and score it on dev text. The same call again resumes it, or returns it once finished.

    Args:
        config: The architecture, anyone's, and how it trains: a preset, or one changed with `with_settings`.
        train: The training text. Whatever is also dev text is left out, unless there is nothing else.
        dev: The text to score. By default it is set aside from `train` before anything is fitted.
        tokenizer: By default a lossless BPE tokenizer is trained on the training text.
        out: The run folder. Without one, only the model is kept.
        track: A BabyLM track. Text up to 5% over its budget is trimmed, checkpoints are kept by words seen, and the
            summary's `notes` list every departure from its rules.
        official: Whether `train` is that track's own corpus.
        callbacks: Each gets the step and the row whenever metrics are logged.
        placement: The devices to train on.
    """
    with tempfile.TemporaryDirectory() as scratch:
        options = {"track": track, "official": official, "callbacks": callbacks, "placement": placement}
        lm = language.load_text_model(
            train_language_model(out or scratch, train, dev, config, tokenizer=tokenizer, **options).path
        )
    return lm if out else dataclasses.replace(lm, checkpoints={}, run=None)


def train_language_model(
    out: str | Path,
    train: Corpus,
    dev: Corpus | None = None,
    config: TrainConfig = PRESETS["tuned"],
    *,
    tokenizer: Tokenizer | None = None,
    track: Track | None = None,
    official: bool = False,
    callbacks: Sequence[Callback] = (),
    placement: Placement = Placement(),
) -> Run:
    """`pretrain` in the folder `out`, returning that folder and not its model."""
    config = config.with_settings({})
    if config.batch_size % (config.accumulate * placement.devices):
        raise UrchinError(
            f"A batch of {config.batch_size} rows does not divide among {placement.devices} device(s) and "
            f"{config.accumulate} accumulated part(s). Change batch_size."
        )
    train, dev, overlap = _keep_apart(train, dev, track)
    if tokenizer is not None and tokenizer.learned_from == (train.fingerprint, config.model.vocab_size):
        tokenizer = None  # it is the default one
    request = Request(
        config,
        None if track is None else track.name,
        train.fingerprint,
        dev.fingerprint,
        None if tokenizer is None else tokenizer.fingerprint,
    )
    with _claim_on_first_host(out, request) as run:
        if run.summary() and run.weights.exists():
            return run
        own_tokenizer = tokenizer is None
        if language.is_described(run):
            tokenizer = language.read_description(run)[1]
        _say(f"Tokenizing {train.words:,} words.")
        tokenizer = tokenizer or train_tokenizer(train, config.model.vocab_size)
        stream = tokenize(train, tokenizer)
        model, counts = msgspec.structs.replace(config.model, vocab_size=tokenizer.vocab_size), stream.counts()
        start, step, steps = plan_training(config, model, counts)
        if is_first_host():
            language.describe(run, model, tokenizer, counts)

        per_step, per_epoch = (
            config.batch_size * config.length,
            steps_per_epoch(stream, config.batch_size, config.length),
        )
        rules = {"track": None, "within_budget": None, "notes": []}
        if track is not None:
            rules = track.figures(train, steps / per_epoch, official=official, given_tokenizer=not own_tokenizer)
        notes = overlap + rules["notes"]
        _say(*notes)
        fitted = fit(
            run,
            start,
            step,
            batches(stream, config.batch_size, config.length, config.seed, (jax.process_index(), jax.process_count())),
            steps,
            tokens_per_step=per_step,
            measure=config.objective.measure,
            milestones=None if track is None else track.milestone_steps(train.words, per_epoch, steps),
            callbacks=callbacks,
            placement=placement,
        )
        if not is_first_host():
            return run
        _say("Scoring the dev text.")
        figures = {
            "parameters": count_parameters(fitted.model),
            "steps": steps,
            "tokens": steps * per_step,
            "seconds": fitted.seconds,
            "tokens_per_second": steps * per_step / fitted.seconds,
            "words": train.words,
            "epochs": steps / per_epoch,
            **rules,
            "notes": notes,
        }
        run.update_summary(_dev_figures(TextModel(fitted.model, tokenizer), tokenize(dev, tokenizer)) | figures)
    return run


def hold_out(text: Corpus, dev: Corpus | None = None, track: Track | None = None) -> tuple[Corpus, Corpus]:
    """The training and dev text that `pretrain` makes of these, for fitting a tokenizer on the first."""
    return _keep_apart(text, dev, track)[:2]


def plan_training(config: TrainConfig, model: ModelConfig, counts: np.ndarray) -> Plan:
    """What `fit` needs, for a text with these token counts."""
    per_step = config.batch_size * config.length
    epoch = math.ceil(counts.sum() / per_step)
    steps = math.ceil(config.tokens / per_step if config.tokens else round(config.epochs * epoch, 6)) or 1
    if steps >= 2**31:
        raise UrchinError(
            f"That is {steps:.2g} steps, and a run can count {2**31:.2g}. Ask for fewer tokens or epochs."
        )
    optimiser = config.optimiser.build(steps)
    if config.objective.stdp:
        optimiser = optax.chain(optimiser, config.objective.stdp.build())
    log_unigram = np.log((counts + 1) / (counts + 1).sum())

    def start() -> TrainState:
        model_key, key = jax.random.split(jax.random.key(config.seed))
        return TrainState.new(model.build(model_key, jnp.asarray(log_unigram)), optimiser, key)

    return Plan(start, make_step(config.objective.build(counts), optimiser, config.accumulate), steps)


@contextmanager
def _claim_on_first_host(out: str | Path, request: Request) -> Iterator[Run]:
    if is_first_host():
        with Run.claim(out, language.KIND, request) as run:
            wait_for_hosts()
            yield run
    else:
        wait_for_hosts()
        yield Run.open(out)


def _keep_apart(text: Corpus, dev: Corpus | None, track: Track | None) -> tuple[Corpus, Corpus, list[str]]:
    notes = []
    if dev is None:
        train, dev = text.split_dev()
    elif not (train := text.without(dev)).files:
        train, notes = text, ["The dev text holds all the training text, so its score says nothing about new text."]
    elif shared := text.words - train.words:
        notes = [f"{shared:,} words of the training text are dev text, and were left out."]
    return train if track is None else track.trim(train), dev, notes


def _dev_figures(trained: TextModel, dev: TokenStream) -> dict[str, Any]:
    score = trained.score_tokens(dev)
    return {
        "dev_bits_per_byte": score.bits_per_byte,
        "dev_nats_per_token": score.nats_per_token,
        "dev_tokens": score.tokens,
        "dev_files": score.files,
        "lossless_tokenizer": score.lossless,
        "activity": measure_activity(trained.model, *sample_windows(dev)),
    }


def _say(*lines: str) -> None:
    for line in lines if is_first_host() else ():
        print(line, file=sys.stderr)
