"""A user's architecture, with complex weights and complex, matrix-valued state."""

import jax
import jax.numpy as jnp

from urchin.dynamics import Serial, spike
from urchin.models import DenseHead, Info, LanguageModel, ModelConfig


class Resonators(LanguageModel):
    embedding: jax.Array
    pairs: jax.Array
    turn: jax.Array
    head: DenseHead

    def rest(self):
        return jnp.zeros((2, 3), jnp.complex64), jnp.int32(0)

    def __call__(self, state, tokens, valid=None, reset=None, *, mode=Serial(), key=None):
        def step(state, inputs):
            token, valid, reset = inputs
            z, previous = jax.tree.map(lambda rest, now: jnp.where(reset, rest, now), self.rest(), state)
            drive = self.embedding[token] + self.pairs[(token + 7 * previous) % len(self.pairs)]
            after = self.turn * z + drive.reshape(2, 3), token
            features = after[0].real + spike(after[0].imag)
            return jax.tree.map(lambda new, old: jnp.where(valid, new, old), after, (z, previous)), features.ravel()

        valid = jnp.ones(len(tokens), bool) if valid is None else valid
        reset = jnp.zeros(len(tokens), bool) if reset is None else reset
        return *jax.lax.scan(step, state, (tokens.astype(jnp.int32), valid, reset)), Info()


class ResonatorsConfig(ModelConfig, frozen=True, tag="resonators"):
    def build(self, key, log_unigram=None):
        embedding, weight = jax.random.normal(key, (2, self.vocab_size, 6))
        turn = 0.8 * jnp.exp(1j * jnp.arange(1.0, 4.0))
        return Resonators(embedding, weight[:11], turn, DenseHead(weight / 3, jnp.zeros(self.vocab_size)))
