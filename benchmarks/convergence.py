"""Real training on real text: what the shortcuts cost in dev loss, and the time to reach a peer's.

Every run has a whole schedule of its own length and is scored with the exact float32 loss on the same dev windows.
The times leave out compilation and scoring on both sides.
"""

from functools import cache, partial
from statistics import fmean
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array
from msgspec.structs import replace

from benchmarks import library
from benchmarks.paper_method import weights_of
from benchmarks.peers import PEERS, Peer
from benchmarks.results import Figure
from benchmarks.setup import Setup
from benchmarks.throughput import peer_training
from benchmarks.timing import fastest, seconds
from urchin.data.batches import batches
from urchin.data.cache import tokenize
from urchin.errors import UrchinError
from urchin.experiments.language import training_batches
from urchin.experiments.presets import TrainConfig
from urchin.losses.exact import token_losses
from urchin.models import LanguageModel
from urchin.training.loop import STEPS_PER_CALL

BUDGETS = (1, 1.25, 1.5, 2, 3)
"""The multiples of the peer's tokens that the library may take, in turn, to reach the peer's loss."""
DEV_TOKENS = 32768


class Outcome(NamedTuple):
    """How a run ended."""

    loss: float
    seconds: float
    tokens: int


def convergence(setup: Setup) -> list[Figure]:
    """Dev losses at equal tokens, then times at equal dev loss."""
    race = _Race(setup)
    tuned = library.preset(race.size)
    ours = cache(race.library)
    runs = {
        "urchin, tuned": ours(tuned, setup.tokens),
        "urchin, exact loss": ours(tuned.with_settings(library.EXACT), setup.tokens),
        "urchin, factored head": ours(tuned.with_settings(library.FACTORED), setup.tokens),
    }
    times = [Figure("time to loss", "fastest peer", None, note="no peer with the same equations is installed")]
    if peers := {peer.name: peer for peer in PEERS if peer.same_equations and not peer.missing}:
        name = fastest({name: peer_training(setup, peer).call for name, peer in peers.items()})
        runs[name] = goal = race.peer(peers[name])
        tries = (ours(tuned, int(share * setup.tokens)) for share in BUDGETS)
        reached = next((outcome for outcome in tries if outcome.loss <= goal.loss), None)
        times = [_time("urchin, tuned", reached), _time("fastest peer", goal, f"{name}: ")]
    note = f"{runs['urchin, tuned'].tokens:,} tokens of {setup.corpus_name}, V = {race.size.vocab:,}"
    return [Figure("dev loss", name, run.loss, "nats", note=note) for name, run in runs.items()] + times


def _time(name: str, outcome: Outcome | None, who: str = "") -> Figure:
    if outcome is None:
        return Figure("time to loss", name, None, note=f"not reached with {BUDGETS[-1]} times the peer's tokens")
    note = f"{who}{outcome.loss:.3f} nats after {outcome.tokens:,} tokens"
    return Figure("time to loss", name, outcome.seconds, "s", note=note)


@eqx.filter_jit
def _exact_loss(model: LanguageModel, tokens: np.ndarray, targets: np.ndarray) -> Array:
    features = jax.vmap(lambda row: model(model.rest(), row)[1])(tokens)
    return token_losses(model.head, features.reshape(tokens.size, -1), targets.ravel()).mean()


class _Race:
    """The batches and dev windows that all runs share."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.size = setup, setup.size._replace(vocab=setup.tokenizer.vocab_size)
        train, dev = (tokenize(corpus, setup.tokenizer) for corpus in setup.corpora)
        self.counts, self.batches = train.counts(), batches(train, self.size.batch, self.size.length, seed=0)
        self.train = train
        if len(dev) < self.size.tokens:
            raise UrchinError(f"The dev text has {len(dev):,} tokens, less than one batch. Give more with --dev.")
        # Windows from all over the dev text. Each is whole and has no reset, which peers would not honour.
        count = max(1, min(setup.scaled(DEV_TOKENS), len(dev)) // self.size.tokens)
        starts = np.linspace(0, len(dev) - self.size.length, count * self.size.batch, dtype=int).reshape(count, -1, 1)
        self.dev = [dev.gather(rows + np.arange(self.size.length))[:2] for rows in starts]

    def library(self, config: TrainConfig, tokens: int) -> Outcome:
        trainer = library.Trainer(replace(config, tokens=tokens), self.counts)
        data = training_batches(config, self.train)
        seconds(partial(trainer.train, [data[0]]))
        trainer.restart()

        def train() -> object:
            for first in range(0, trainer.steps, STEPS_PER_CALL):
                trainer.train([data[i] for i in range(first, min(first + STEPS_PER_CALL, trainer.steps))])
            return trainer.state

        took = seconds(train)
        loss = fmean(float(_exact_loss(trainer.state.model, *pair)) for pair in self.dev)
        return Outcome(loss, took, trainer.steps * self.size.tokens)

    def peer(self, peer: Peer) -> Outcome:
        steps = -(-self.setup.tokens // self.size.tokens)
        weights, optimiser = weights_of(self.size.model(self.counts)), library.preset(self.size).optimiser
        learner, _ = peer.code.learner(peer, self.size, not self.setup.quick, weights, optimiser, steps)
        each = [seconds(partial(learner.train, *self.batches[i][:2])) for i in range(steps)]
        took = sum(each[1:]) + min(each)  # the first step compiles, so it counts as the quickest
        return Outcome(fmean(learner.loss(*pair) for pair in self.dev), took, steps * self.size.tokens)
