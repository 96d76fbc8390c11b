"""Every registered architecture honours the model contract."""

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import pytest

from urchin.config import convert
from urchin.dynamics import Parallel, RegionConfig, Serial, Wiring
from urchin.models import (
    BlocksConfig,
    EventsConfig,
    FeedForwardConfig,
    FlagshipConfig,
    GRUConfig,
    HebbianConfig,
    ModelConfig,
    RecallConfig,
    RegionBlockConfig,
    RWKVConfig,
    SpikeGPTConfig,
    TransformerConfig,
    UrchinConfig,
    count,
    count_parameters,
)

VOCAB, TIME = 11, 14
TINY = {
    UrchinConfig: UrchinConfig(vocab_size=VOCAB, region=RegionConfig(neurons=8, delay=2)),
    FlagshipConfig: FlagshipConfig(
        vocab_size=VOCAB, width=6, depth=2, neurons=5, last_neurons=7, reach=2, cells=3, feed_forward=4, dropout=0.1
    ),
    BlocksConfig: BlocksConfig(
        vocab_size=VOCAB,
        width=6,
        head="factored",
        blocks=(
            RegionBlockConfig(
                region=RegionConfig(neurons=10, wiring=Wiring(regions=(1, 1), inputs=("0",), outputs=("1",)))
            ),
            FeedForwardConfig(units=4),
            HebbianConfig(cells=3),
        ),
    ),
    EventsConfig: EventsConfig(vocab_size=VOCAB, width=6, depth=2, routes=3, frequent=4, recall=RecallConfig(slots=5)),
    SpikeGPTConfig: SpikeGPTConfig(vocab_size=VOCAB, width=8, depth=2, dropout=0.1),
    RWKVConfig: RWKVConfig(vocab_size=VOCAB, width=8, depth=2, tied=True),
    TransformerConfig: TransformerConfig(vocab_size=VOCAB, width=8, depth=2, heads=2, context=3),
    GRUConfig: GRUConfig(vocab_size=VOCAB, width=6, embedding_width=4, depth=2, tied=True, dropout=0.1),
}
every_architecture = pytest.mark.parametrize("kind", TINY, ids=lambda k: k.__name__)


def random_model(config, rng):
    """Weights large enough for every token to matter and for neurons to fire."""
    shapes = eqx.filter_eval_shape(config.build, jax.random.key(0))

    def draw(x):
        if x.dtype == np.int32:  # an order of the vocabulary, or each token's row of a table
            return np.arange(x.size, dtype=np.int32)[::-1]
        return rng.random(x.shape) < 0.8 if x.dtype == bool else rng.normal(0, 0.6, x.shape).astype(x.dtype)

    return jax.tree.map(draw, shapes)


@every_architecture
def test_padding_resets_chunks_and_modes_all_give_the_features_of_each_document_alone(kind):
    rng = np.random.default_rng(0)
    model = jax.device_put(random_model(TINY[kind], rng))
    call = eqx.filter_jit(lambda model, *inputs, mode=Serial(): model(*inputs, mode=mode))
    rest = eqx.filter_jit(lambda model: model.rest())(model)

    for trial in range(12):
        tokens = rng.integers(VOCAB, size=2 * TIME)
        valid, reset = rng.random(2 * TIME) < (0.7, 1, 0.2)[trial % 3], rng.random(2 * TIME) < 0.1 * (trial % 2)
        expected, state = [], rest
        for t in range(2 * TIME):  # one token at a time, without masks
            state = rest if reset[t] else state
            if valid[t]:
                state, features, _ = call(model, state, tokens[t : t + 1])
                expected.append(features[0])

        for mode in (Serial(), Parallel()):
            state, halves = rest, []
            for half in (slice(TIME), slice(TIME, None)):
                state, features, info = call(model, state, tokens[half], valid[half], reset[half], mode=mode)
                halves.append(features)
            found = np.concatenate(halves)
            assert np.isfinite(found).all()
            # Only the order of float32 sums differs, and no voltage in these trials lies that near a threshold.
            np.testing.assert_allclose(found[valid], np.array(expected), atol=1e-4)
            assert jax.tree.map(jax.typeof, state) == jax.tree.map(jax.typeof, rest)
            assert found.shape[1] == model.head.width
            assert len(info.activity) == len(model.regions)
            assert not any(np.asarray(record.spikes)[~valid[TIME:]].any() for record in info.activity)


@every_architecture
def test_a_new_model_has_a_finite_gradient_that_reaches_its_input(kind):
    tokens = jnp.arange(TIME) % VOCAB
    valid, reset = tokens != 3, (tokens == 3) | (tokens == 7)

    @jax.jit
    def gradient(key):
        def loss(model):
            features = model(model.rest(), tokens, valid, reset, key=key)[1]
            return -jax.nn.log_softmax(model.head(features))[:, 0].mean()

        return eqx.filter_grad(loss)(TINY[kind].build(key, jnp.zeros(VOCAB)))

    found = gradient(jax.random.key(0))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found))
    assert np.any(found.head.weight if found.embedding is None else found.embedding)


@every_architecture
def test_the_counted_total_is_the_models_leaves(kind):
    assert count(TINY[kind]).total == count_parameters(eqx.filter_eval_shape(TINY[kind].build, jax.random.key(0)))


@every_architecture
def test_a_stored_configuration_names_its_architecture(kind):
    assert convert(msgspec.json.decode(msgspec.json.encode(TINY[kind])), ModelConfig) == TINY[kind]
