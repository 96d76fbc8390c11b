"""Train a language model on a corpus, score it on dev text, and leave a run folder."""

import dataclasses
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from urchin.analysis.activity import measure_activity, sample_windows
from urchin.data.batches import Batch, batches, steps_per_epoch
from urchin.data.cache import TokenStream, tokenize
from urchin.data.corpus import Corpus
from urchin.data.tokenizer import Tokenizer
from urchin.data.tokenizer_training import train_tokenizer
from urchin.data.tracks import Track
from urchin.errors import UrchinError
from urchin.experiments.continuation import account, continuing
from urchin.experiments.presets import PRESETS, TrainConfig
from urchin.experiments.request import Request, as_recorded, begun_in
from urchin.models import LanguageModel, ModelConfig, count_parameters
from urchin.models.counts import shapes_of
from urchin.models.word_classes import Usage, fit_to_text
from urchin.runs import language
from urchin.runs.folder import FORMAT, Run
from urchin.runs.text_model import TextModel
from urchin.runs.weights import weights_fingerprint
from urchin.training import Callback, Placement, TrainState, fit, make_step
from urchin.training.devices import is_first_host, say, wait_for_hosts
from urchin.training.machine import can_fuse
from urchin.training.objectives import exact_loss
from urchin.training.step import Metrics, Step

STRETCH = 1024
"""Tokens that a row reads in order while its state is carried. Rows then jump, so that batches stay varied."""
DEV_WINDOW = 256
DEV_SAMPLE = 64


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
    init_from: TextModel | None = None,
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
        init_from: Go on from this model's weights, architecture and tokenizer, with a new optimiser and schedule.
            The track's budget counts the words that it has seen.
        callbacks: Each gets the step and the row whenever metrics are logged. The row's `model` is that step's.
        placement: The devices to train on.
    """
    with tempfile.TemporaryDirectory() as scratch:
        run = train_language_model(
            out or scratch,
            train,
            dev,
            config,
            tokenizer=tokenizer,
            track=track,
            official=official,
            init_from=init_from,
            callbacks=callbacks,
            placement=placement,
        )
        lm = language.load_text_model(run.path)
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
    init_from: TextModel | None = None,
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
    if init_from is not None:
        config, tokenizer = continuing(config, tokenizer, init_from)
    asked, (begun, version) = config, begun_in(out) or (None, FORMAT)
    train, dev, notes = _keep_apart(train, dev, track, keep_repeats=version == 1)
    config = as_recorded(config, begun and begun.settings, version)
    default = tokenizer is None or tokenizer.learned_from == (train.fingerprint, config.model.vocab_size)
    request = Request(
        config,
        track and track.name,
        train.fingerprint,
        dev.fingerprint,
        None if tokenizer is None or (default and not (begun and begun.tokenizer)) else tokenizer.fingerprint,
        init_from and weights_fingerprint(init_from.model),
    )
    with _claim_on_first_host(out, request) as run:
        if run.summary() and run.weights.exists():
            placement.release()
            return run
        config = run.config(Request).settings  # every host follows the first one's choices
        if (asked.objective.mode, config.objective.mode) == ("auto", "fused") and not can_fuse(
            shapes_of(config.model).regions
        ):
            config = config.with_settings({"objective.mode": "serial"})  # the run has left its GPU
        if language.is_described(run):
            tokenizer = language.read_description(run)[1]
        say(f"Tokenizing {train.words:,} words.")
        tokenizer = tokenizer or train_tokenizer(train, config.model.vocab_size)
        stream, dev_stream = tokenize(train, tokenizer), tokenize(dev, tokenizer)
        model = config.model if init_from else config.model.with_settings({"vocab_size": tokenizer.vocab_size})
        counts = np.pad(stream.counts(), (0, model.vocab_size - tokenizer.vocab_size))
        start, step, steps = plan_training(config, model, counts, init_from and init_from.model, stream.tokens)
        wait_for_hosts()  # none of them may find a description half written
        if is_first_host():
            earlier = 0 if init_from is None or init_from.token_counts is None else init_from.token_counts
            language.describe(run, model, tokenizer, counts + earlier)

        per_step = config.batch_size * config.length
        per_epoch = steps_per_epoch(stream, config.batch_size, config.length)
        budget, milestones = account(
            track, train, per_epoch, steps, init_from, official=official, own_tokenizer=default
        )
        notes += budget["notes"]
        say(*notes)
        seconds = fit(
            run,
            start,
            step,
            training_batches(config, stream),
            steps,
            tokens_per_step=per_step,
            measure=partial(config.objective.measure, tokens=int(np.clip(steps * per_step // 4000, 512, 2048))),
            validate=_validation(dev_stream, min(steps // 10, 1000) * per_step),
            milestones=milestones,
            callbacks=callbacks,
            placement=placement,
        ).seconds
        placement.release()
        if is_first_host():
            say("Scoring the dev text.")
            tokens = steps * per_step
            figures = {"steps": steps, "tokens": tokens, "seconds": seconds, "tokens_per_second": tokens / seconds}
            figures |= {"words": train.words, "epochs": steps / per_epoch} | budget | {"notes": notes}
            run.update_summary(_figures(language.load_text_model(run.path), dev_stream) | figures)
    return run


def hold_out(text: Corpus, dev: Corpus | None = None, track: Track | None = None) -> tuple[Corpus, Corpus]:
    """The training and dev text that `pretrain` makes of these, for fitting a tokenizer on the first."""
    return _keep_apart(text, dev, track)[:2]


def training_batches(config: TrainConfig, stream: TokenStream) -> Any:
    """This host's rows of each step."""
    shard, stretch = (jax.process_index(), jax.process_count()), max(1, STRETCH // config.length) if config.carry else 1
    return batches(stream, config.batch_size, config.length, config.seed, shard, stretch)


def plan_training(
    config: TrainConfig,
    model: ModelConfig,
    counts: np.ndarray,
    initial: LanguageModel | None = None,
    text: np.ndarray | None = None,
) -> Plan:
    """What `fit` needs, for a text with these token counts. The model is new, unless there is an `initial` one.

    A new model's word classes, and the sampled loss's likely rivals, come from the tokens of `text`.
    """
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
    usage = None if text is None or initial is not None else Usage(text, counts)

    def start() -> TrainState:
        model_key, key = jax.random.split(jax.random.key(config.seed))
        first = model.build(model_key, jnp.asarray(log_unigram)) if initial is None else initial
        first = first if usage is None else fit_to_text(first, usage)
        rows = jax.vmap(lambda _: first.rest())(jnp.arange(config.batch_size)) if config.carry else None
        return TrainState.new(first, optimiser, key, rows)

    return Plan(start, make_step(config.objective.build(counts, text), optimiser, config.accumulate), steps)


@contextmanager
def _claim_on_first_host(out: str | Path, request: Request) -> Iterator[Run]:
    if is_first_host():
        with Run.claim(out, language.KIND, request) as run:
            wait_for_hosts()
            yield run
    else:
        wait_for_hosts()
        yield Run.open(out)


def _keep_apart(
    text: Corpus, dev: Corpus | None, track: Track | None, keep_repeats: bool = False
) -> tuple[Corpus, Corpus, list[str]]:
    notes = []
    if dev is None:
        train, dev = text.split_dev(keep_repeats=keep_repeats)
    elif not (train := text.without(dev, keep_repeats=keep_repeats)).files:
        train, notes = text, ["The dev text holds all the training text, so its score says nothing about new text."]
    elif shared := text.words - train.words:
        notes = [f"{shared:,} words of the training text are dev text, and were left out."]
    return train if track is None else track.trim(train), dev, notes


def _validation(dev: TokenStream, tokens_between: int) -> Callable[[LanguageModel], Metrics]:
    """Scores the same windows from all over the dev text: a hundredth as many tokens as train between two scores."""
    length = min(DEV_WINDOW, len(dev))
    rows = min(int(np.clip(tokens_between // 100 // length, 4, 128)), len(dev) // length)
    positions = np.linspace(0, len(dev) - length, rows, dtype=int)[:, None] + np.arange(length)
    batch = Batch(*dev.gather(positions), np.ones(positions.shape, np.float32))
    return lambda model: {"dev_loss": exact_loss(model, batch)}


def _figures(lm: TextModel, dev: TokenStream) -> dict[str, Any]:
    return language.dev_figures(lm.score_tokens(dev)) | {
        "dev_sample": lm.tokenizer.decode(dev.tokens[:DEV_SAMPLE]),
        "activity": measure_activity(lm.model, *sample_windows(dev)),
        "parameters": count_parameters(lm.model),
    }
