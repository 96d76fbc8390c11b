"""Small models and finished-looking runs that cost no training."""

import functools

import equinox as eqx
import jax
import msgspec
import numpy as np

from urchin.data.corpus import Corpus
from urchin.data.tokenizer_training import train_tokenizer
from urchin.dynamics import RegionConfig
from urchin.models import UrchinConfig
from urchin.runs import language
from urchin.runs.checkpoints import save_checkpoint
from urchin.runs.folder import Run
from urchin.runs.weights import save_weights

TEXT = "the cat sat on the mat\nthe dog ran to the park and sat there\n我们去公园\nshe said that the cats are theirs\n"
SPIKING = UrchinConfig(vocab_size=300, region=RegionConfig(neurons=10))


class Settings(msgspec.Struct):
    remark: str = "<i>as typed</i>"


@functools.cache
def tokenizer():
    trained = train_tokenizer(Corpus.from_texts([TEXT]), SPIKING.vocab_size)
    assert trained.vocab_size == SPIKING.vocab_size
    return trained


@functools.cache
def build(config=SPIKING, seed=0):
    return eqx.filter_jit(config.build)(jax.random.key(seed))


def make_run(path, config=SPIKING, checkpoints=(), **summary):
    """The final weights are those of seed 0, and the checkpoints' those of seeds 1, 2, ..."""
    with Run.claim(path, language.KIND, Settings()) as run:
        language.describe(run, config, tokenizer(), np.ones(config.vocab_size, np.int64))
        save_weights(run.weights, build(config))
        for seed, name in enumerate(checkpoints, 1):
            save_checkpoint(run.checkpoint(name), build(config, seed))
        run.write_metrics([{"step": 1, "loss": 5.0}, {"step": 2, "loss": 4.0}])
        run.update_summary({"dev_bits_per_byte": 3.25} | summary)
    return run
