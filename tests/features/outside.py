"""A neuron, a synapse, a block, a head and an architecture, all defined outside the package."""

import equinox as eqx
import jax
import jax.numpy as jnp

import urchin
from urchin.models import Block, BlockConfig, BlocksConfig, Head, HeadConfig, RegionBlockConfig


class Spinning(urchin.Neuron):
    """It has a complex state and a complex parameter, and reads its previous value."""

    turn: jax.Array

    def rest(self):
        return {"z": jnp.zeros_like(self.turn)}

    def __call__(self, past, current):
        z = past.z(0, 0.7 * self.turn * past.previous("z") / (1 + past.previous("z").real ** 2) + current)
        return urchin.spike(z.real - 0.5), z.real


class SpinningConfig(urchin.NeuronConfig, tag="spinning"):
    def build(self, key, region):
        return Spinning(jnp.exp(1j * jnp.linspace(0, 1, region.neurons)))


class Tiring(urchin.Synapse):
    def rest(self):
        return {"recent": jnp.zeros(len(self.strength))}

    def release(self, past, arriving):
        return arriving / (1 + past.recent(0.8, arriving))


class TiringConfig(urchin.SynapseConfig, tag="tiring"):
    def build(self, key, region, neuron):
        return Tiring(**vars(super().build(key, region, neuron)))


class Squash(Block):
    layer: eqx.nn.MLP  # its activation is a leaf that is no array

    def __call__(self, state, x, context):
        return state, jnp.tanh(jax.vmap(self.layer)(x)), ()


class SquashConfig(BlockConfig, tag="squash"):
    def build(self, key, model, place):
        return Squash(eqx.nn.MLP(model.width, model.width, 4, 1, key=key))


class Capped(Head):
    weight: jax.Array

    def __call__(self, features):
        return 20 * jnp.tanh(features @ self.weight.T / 20)


class CappedConfig(HeadConfig, tag="capped"):
    def build(self, key, weight, bias):
        return Capped(weight)


class OutsideConfig(BlocksConfig, tag="outside"):
    width: int = 8
    head: HeadConfig = CappedConfig()
    blocks: tuple[BlockConfig, ...] = (
        RegionBlockConfig(region=urchin.RegionConfig(neurons=6, neuron=SpinningConfig(), synapse=TiringConfig())),
        SquashConfig(),
    )

    def build(self, key, log_unigram=None):
        return super().build(jax.random.fold_in(key, 7), log_unigram)
