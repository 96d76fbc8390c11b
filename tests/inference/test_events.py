import gc

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import urchin
from tests.analysis.untrained import build, tokenizer
from urchin.inference import events
from urchin.inference.events import event_driven
from urchin.inference.generation import Sampling, generate
from urchin.inference.scoring import streams_by_events
from urchin.kernels.routed import routed
from urchin.models import EventsConfig
from urchin.models.quantisation import Quantised, dequantise, quantise_weights

RANDOM = np.random.default_rng(0)
SMALL = EventsConfig(vocab_size=300, width=16, depth=1, routes=3, frequent=20)
call = jax.jit(lambda prepared, *arguments: prepared(*arguments))


def rounded(shape, axis):
    codes = RANDOM.integers(-126, 127, shape).astype(np.int8)
    np.moveaxis(codes, axis, 0)[0] = 127
    scale = RANDOM.uniform(0.01, 0.02, codes.max(axis, keepdims=True).shape).astype(np.float32)
    return Quantised(jnp.asarray(codes), jnp.asarray(scale))


def through_one_of_three(weights, x, which):
    return routed(x, weights, which)


@pytest.mark.parametrize("rate", [0, 0.05, 0.5, 1])
@pytest.mark.parametrize("axis", [-1, -2])
def test_a_product_is_right_at_any_rate_and_keeps_the_stored_codes(rate, axis):
    weights, which = rounded((3, 43, 20), axis), np.int32(2)
    x = np.float32(RANDOM.normal(size=43) * (RANDOM.random(43) < rate))
    prepared = event_driven(through_one_of_three, weights, x, which, events=True)
    np.testing.assert_allclose(call(prepared, x, which), x @ dequantise(weights)[2], atol=1e-4)
    assert prepared.arrays[0].codes is weights.codes


def test_the_rows_of_silent_neurons_are_never_read():
    x, which = np.float32(np.arange(43) % 3 == 1), np.int32(1)
    weights = jnp.full((3, 43, 20), jnp.nan).at[1, x != 0].set(1)
    assert (call(event_driven(through_one_of_three, weights, x, which, events=True), x, which) == x.sum()).all()


def test_a_table_is_not_widened_as_a_whole():
    table, token = rounded((2000, 64), -1), np.int32(7)
    prepared = event_driven(lambda own, row: jnp.tanh(own[row] + own[row[None] + 1]), table, token, events=True)
    compiled, plain = call.lower(prepared, token).compile(), np.asarray(dequantise(table))
    np.testing.assert_allclose(compiled(prepared, token)[0], np.tanh(plain[7] + plain[8]), atol=1e-6)
    assert compiled.memory_analysis().temp_size_in_bytes < table.codes.size // 10


def test_what_fits_no_kernel_runs_between_kernels():
    def awkward(weights, x, spare):
        y = jnp.concatenate([jnp.sin(x), spare])[:64] @ jnp.abs(weights)  # XLA simplifies `spare` away
        y = jnp.sort(y).at[jnp.array([1, 1, 5])].add(1) + (weights * y).sum(1) + jnp.fft.fft(x).real
        y = jax.lax.cond(y[0] > 0, lambda: y @ weights, lambda: y)
        scans = jnp.cumsum(x), jax.lax.cumsum(x, reverse=True)
        return y, scans, x.max(), x.min(), jnp.argmax(x > 1), jnp.argmax(x > 99), x, weights[0]

    weights, x, spare = (jnp.float32(RANDOM.normal(size=shape)) for shape in ((64, 64), 64, 3))
    found = call(event_driven(awkward, weights, x, spare, events=True), x, spare)
    assert eqx.tree_equal(found, jax.jit(awkward)(weights, x, spare), rtol=1e-3, atol=1e-3)


def test_an_8_bit_model_streams_and_generates_by_events_as_it_scores_without_them():
    lm, lines = urchin.TextModel(quantise_weights(build(SMALL)), tokenizer()), ["the cat sat", "on the mat " * 50]
    assert streams_by_events(lm.stored)
    streamed = np.concatenate([line.bits for line in lm.stream(lines)])
    drawn = next(generate(lm.stored, [1, 2], 20, jax.random.key(0), Sampling(temperature=0.0)))
    assert "_plain" not in vars(lm)
    np.testing.assert_allclose(streamed, lm.surprisal("\n".join(lines) + "\n").bits, rtol=1e-4)
    logits = eqx.filter_jit(lambda model, tokens: model.head(model(model.rest(), tokens)[1]))
    np.testing.assert_array_equal(logits(lm.model, np.array([1, 2, *drawn[:-1]])).argmax(1)[1:], drawn)


def test_what_is_prepared_for_a_model_goes_with_it():
    model = build(SMALL)
    model = eqx.tree_at(lambda own: own.head.bias, model, model.head.bias + 1)
    streams_by_events(model)
    place = id(model)
    assert place in events._kept
    del model
    gc.collect()
    assert place not in events._kept
