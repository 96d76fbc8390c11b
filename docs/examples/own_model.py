"""Your own neuron in a two-region language model: python own_model.py CORPUS EVALUATION_DATA"""

import sys

import jax
import jax.numpy as jnp

import urchin
from urchin.models import BlocksConfig, RegionBlockConfig


class Quadratic(urchin.Neuron):
    """Quadratic integrate-and-fire: v_t = 0.5 v_{t-1} + 0.1 v_{t-1}^2 + current_t, from zero after a spike."""

    threshold: jax.Array

    def rest(self) -> dict[str, jax.Array]:
        return {"v": jnp.zeros_like(self.threshold)}

    def __call__(self, past: urchin.Past, current: jax.Array) -> tuple[jax.Array, jax.Array]:
        before = past.previous("v") * (1 - past.spikes)
        v = past.v(0, jnp.maximum(0.5 * before + 0.1 * before**2 + current, -2))
        return urchin.spike(v - self.threshold), v


class QuadraticConfig(urchin.NeuronConfig, tag="quadratic"):
    def build(self, key: jax.Array, region: urchin.RegionConfig) -> Quadratic:
        return Quadratic(jnp.ones(region.neurons))


if __name__ == "__main__":  # so that `urchin COMMAND --import own_model` gets only the classes
    corpus, evaluation_data = sys.argv[1:]
    train, dev = urchin.open_corpus(corpus).split_dev()
    tokenizer = urchin.train_tokenizer(train, vocab_size=2048)

    region = RegionBlockConfig(region=urchin.RegionConfig(neurons=64, neuron=QuadraticConfig()))
    model = BlocksConfig(vocab_size=2048, width=64, blocks=(region, region))
    config = urchin.PRESETS["tuned"].with_settings({"model": model, "batch_size": 32, "epochs": 1})
    urchin.pretrain(config, train, dev, tokenizer, out="runs/quadratic")

    lm = urchin.load("runs/quadratic")
    print(urchin.evaluate(lm, urchin.babylm.BLIMP, evaluation_data))
    urchin.draw_raster(lm, "The children went outside to play.", "raster.png")
    urchin.export_huggingface(lm, "quadratic-hf")
