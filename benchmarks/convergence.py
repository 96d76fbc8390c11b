"""Real training on real text: what the shortcuts cost in dev loss, and the time to reach a peer's.

Every run has a whole schedule of its own length and is scored with the exact float32 loss on the same dev windows.
Only their second halves count: a window starts mid-document and without context, which no reader of a text does.
The times leave out start-up, compilation and scoring on both sides.
"""

import sys
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array
from msgspec.structs import replace

from benchmarks import library
from benchmarks.learners import Learner
from benchmarks.paper_method import weights_of
from benchmarks.peers import PEERS, TRANSFORMER
from benchmarks.results import Figure
from benchmarks.setup import Setup
from benchmarks.throughput import peer_training
from benchmarks.timing import fastest, seconds
from benchmarks.workloads import Size
from urchin.data.batches import batches
from urchin.data.cache import tokenize
from urchin.errors import UrchinError
from urchin.experiments.language import training_batches
from urchin.experiments.presets import TrainConfig
from urchin.losses.exact import token_losses
from urchin.models import LanguageModel
from urchin.training.loop import STEPS_PER_CALL

TABLE = "time to loss"
RUNG, MOST_RUNGS = 1.125, 10
"""The library begins with the peer's tokens, and goes up or down by this factor until it crosses the peer's loss."""
DEV_TOKENS = 65536


class Outcome(NamedTuple):
    """How a run ended."""

    loss: float
    seconds: float
    tokens: int

    def __str__(self) -> str:
        return f"{self.loss:.3f} nats after {self.tokens:,} tokens"


def shortcuts(setup: Setup) -> list[Figure]:
    """Dev losses at equal tokens, with and without the sampled softmax and the class-based head."""
    race = _Race(setup, setup.size)
    tuned = library.preset(race.size)
    changes = {"urchin, tuned": {}, "urchin, exact loss": library.EXACT, "urchin, factored head": library.FACTORED}
    runs = {
        name: race.library(tuned.with_settings(changes[name]), setup.tokens) for name in filter(setup.wants, changes)
    }
    note = f"{race.steps * race.size.tokens:,} tokens of {setup.corpus_name}, V = {race.size.vocab:,}"
    return [Figure("dev loss", name, run.loss, "nats", note=note) for name, run in runs.items()]


def convergence(setup: Setup) -> list[Figure]:
    """The fastest peer's time for its tokens, and the time that `tuned` takes to the same dev loss."""
    peers = {peer.name: peer for peer in PEERS if peer.same_equations and setup.wants(peer.name) and not peer.missing}
    if not peers:
        return [Figure(TABLE, "fastest peer", None, note="no peer with the same equations is installed")]
    race = _Race(setup, setup.size)
    peer = peers[fastest({name: peer_training(setup, peer).call for name, peer in peers.items()})]
    tuned, weights = library.preset(race.size), weights_of(race.size.model(race.counts))
    goal = race.peer(peer.code.learner(peer, race.size, not setup.quick, weights, tuned.optimiser, race.steps)[0])
    return [race.reach(goal, "urchin, tuned", tuned), _time("fastest peer", goal, f"{peer.name}: ")]


def transformer(setup: Setup) -> list[Figure]:
    """A Transformer's time for its tokens, and the time that the flagship takes to the same dev loss."""
    if missing := TRANSFORMER.missing:
        return [Figure(TABLE, TRANSFORMER.name, None, note=missing.note)]
    from benchmarks.peers import torch_transformer

    config, size = library.flagship(setup.size._replace(vocab=setup.tokenizer.vocab_size), setup.quick)
    race = _Race(setup, size)
    goal = race.peer(torch_transformer.learner(config, race.counts, race.steps, not setup.quick)[0])
    return [race.reach(goal, "urchin, flagship", config), _time(TRANSFORMER.name, goal)]


def _time(name: str, outcome: Outcome, who: str = "") -> Figure:
    return Figure(TABLE, name, outcome.seconds, "s", note=f"{who}{outcome}")


@eqx.filter_jit
def _exact_loss(model: LanguageModel, tokens: np.ndarray, targets: np.ndarray) -> Array:
    features = jax.vmap(lambda row: model(model.rest(), row)[1])(tokens)
    return token_losses(model.head, features.reshape(tokens.size, -1), targets.ravel()).mean()


class _Race:
    """The batches and dev windows that all runs share."""

    def __init__(self, setup: Setup, size: Size) -> None:
        self.setup, self.size = setup, size._replace(vocab=setup.tokenizer.vocab_size)
        train, dev = (tokenize(corpus, setup.tokenizer) for corpus in setup.corpora)
        self.counts, self.batches = train.counts(), batches(train, self.size.batch, self.size.length, seed=0)
        self.train, self.steps = train, -(-setup.tokens // self.size.tokens)
        if len(dev) < self.size.tokens:
            raise UrchinError(f"The dev text has {len(dev):,} tokens, less than one batch. Give more with --dev.")
        # Windows from all over the dev text. Each is whole and has no reset, which peers would not honour.
        count = max(1, min(setup.scaled(DEV_TOKENS), len(dev)) // self.size.tokens)
        starts = np.linspace(0, len(dev) - self.size.length, count * self.size.batch, dtype=int).reshape(count, -1, 1)
        self.dev = [dev.gather(rows + np.arange(self.size.length))[:2] for rows in starts]

    def library(self, config: TrainConfig, tokens: int) -> Outcome:
        trainer = library.Trainer(replace(config, tokens=tokens), self.counts, self.train.tokens)
        data = training_batches(config, self.train)
        seconds(partial(trainer.train, [data[0]]))
        trainer.restart()

        def train() -> object:
            for first in range(0, trainer.steps, STEPS_PER_CALL):
                trainer.train([data[i] for i in range(first, min(first + STEPS_PER_CALL, trainer.steps))])
            return trainer.state

        took = seconds(train)
        loss = self._dev_loss(partial(_exact_loss, trainer.state.model))
        return Outcome(loss, took, trainer.steps * self.size.tokens)

    def reach(self, goal: Outcome, name: str, config: TrainConfig) -> Figure:
        """The time of the shortest run whose dev loss is as low as the goal's."""
        tokens, shortest, missed = self.setup.tokens, None, False
        for _ in range(MOST_RUNGS):
            outcome = self.library(config, tokens)
            print(f"{name}: {outcome}. The goal: {goal}, in {goal.seconds:.1f} s.", file=sys.stderr)
            if outcome.loss <= goal.loss:
                tokens, shortest = int(tokens / RUNG), outcome
            else:
                tokens, missed = int(tokens * RUNG), True
            if shortest and missed:
                break
        return _time(name, shortest) if shortest else Figure(TABLE, name, None, note=f"not reached: {outcome}")

    def peer(self, learner: Learner) -> Outcome:
        each = [seconds(partial(learner.train, *self.batches[i][:2])) for i in range(self.steps)]
        took = sum(each[1:]) + min(each)  # the first step compiles, so it counts as the quickest
        return Outcome(self._dev_loss(learner.loss), took, self.steps * self.size.tokens)

    def _dev_loss(self, mean_loss: Callable[[np.ndarray, np.ndarray], float | Array]) -> float:
        """Every model is causal, so a second half's loss is what the first half leaves of the whole window's."""
        half = self.size.length // 2
        return fmean(float(2 * mean_loss(x, y) - mean_loss(x[:, :half], y[:, :half])) for x, y in self.dev)
