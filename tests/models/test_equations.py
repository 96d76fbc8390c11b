"""The sublayers against their defining sums, written out in NumPy."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax

from urchin.dynamics import Parallel, Region, Serial
from urchin.errors import UrchinError
from urchin.models import RWKVConfig, TransformerConfig
from urchin.models.attention import Attention
from urchin.models.gru import GRULayer
from urchin.models.layers import HardResetLIF
from urchin.models.stack import Context
from urchin.models.sublayers import CHUNK
from urchin.models.time_mix import NOTHING, Sums, weighted_average

TIME, WIDTH = 9, 3
both_modes = pytest.mark.parametrize("mode", [Serial(), Parallel()], ids=["serial", "parallel"])
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def floats(shape, bound):
    return arrays(np.float32, shape, elements=st.floats(-bound, bound, width=32), fill=st.nothing())


@eqx.filter_jit
def average_and_gradient(inputs, valid, reset, mode):
    def total(inputs):
        empty = Sums(jnp.full(WIDTH, NOTHING, jnp.float32), jnp.zeros(WIDTH), jnp.zeros(WIDTH))
        average = weighted_average(empty, *inputs, Context(valid, reset, mode))[1]
        return jnp.sin(average).sum(), average

    return jax.grad(total, has_aux=True)(inputs)[::-1]


@seeded
@given(floats((TIME, WIDTH), 20), floats((TIME, WIDTH), 2), floats(WIDTH, 3), floats(WIDTH, 3))
def test_both_scans_give_the_defining_sum_and_one_gradient(keys, values, log_decay, bonus):
    decay, expected = np.exp(log_decay), []
    for t in range(TIME):
        exponents = [keys[j] - (t - 1 - j) * decay for j in range(t)] + [bonus + keys[t]]
        expected.append((softmax(np.float64(exponents), axis=0) * values[: t + 1]).sum(0))
    inputs = (keys, values, decay, bonus), np.ones(TIME, bool), np.zeros(TIME, bool)
    serial, parallel = (average_and_gradient(*inputs, mode) for mode in (Serial(), Parallel()))
    # Exponents near 20 carry a float32 error of 2e-6, which nine tokens add up.
    np.testing.assert_allclose([serial[0], parallel[0]], [expected, expected], atol=1e-4)
    for one, other in zip(serial[1], parallel[1], strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3)


@both_modes
@seeded
@given(floats((TIME, WIDTH), 2.0**120), floats((TIME, WIDTH), 2), floats(WIDTH, 60), arrays(bool, (2, TIME)))
def test_extreme_keys_leave_an_average_and_a_finite_gradient(mode, keys, values, log_decay, masks):
    average, gradient = average_and_gradient((keys, values, np.exp(log_decay), log_decay), *masks, mode)
    assert np.abs(average).max() <= 2.001
    assert all(np.isfinite(part).all() for part in gradient)


@both_modes
def test_a_steady_current_fires_every_third_step_or_at_the_threshold_itself(mode):
    region = Region(HardResetLIF(3))
    current = np.tile(np.float32([0.6, 0.3, 1]), (6, 1))
    spikes = jax.jit(lambda current: mode(region, region.rest(), current)[1].spikes)(current)
    assert spikes.T.tolist() == [[0, 0, 1, 0, 0, 1], [0] * 6, [1] * 6]


def test_the_gradient_passes_through_the_reset():
    region = Region(HardResetLIF(1, gain=0.5))
    second_voltage = jax.grad(lambda current: Serial()(region, region.rest(), current)[1].voltage[1, 0])
    u = 1.25  # it fires, so only the reset's own slope is left
    expected = 0.5 * 0.5 * -u / (1 + np.pi**2 * (u - 1) ** 2)
    assert jax.jit(second_voltage)(np.float32([[2 * u], [0]]))[0, 0] == pytest.approx(expected)


def test_attention_is_rotary_softmax_over_its_window_across_chunks():
    time, context, rng = CHUNK + 9, 5, np.random.default_rng(0)
    shapes = eqx.filter_eval_shape(Attention, 8, 2, context, jax.random.key(0))
    attention = jax.tree.map(lambda x: jnp.asarray(rng.normal(0, 0.5, x.shape), x.dtype), shapes)
    x = rng.normal(size=(time, 8)).astype(np.float32)
    q, k, v = (
        (x @ np.asarray(m.weight)).reshape(time, 2, 4) for m in (attention.query, attention.key, attention.value)
    )
    turn = np.exp(1j * np.arange(time)[:, None, None] * np.array([1, 0.01]))
    q, k = ((y[..., :2] + 1j * y[..., 2:]) * turn for y in (q, k))
    distance = np.subtract.outer(np.arange(time), np.arange(time))
    scores = np.where((distance >= 0) & (distance < context), np.einsum("thd,shd->hts", q, k.conj()).real / 2, -np.inf)
    expected = np.einsum("hts,shd->thd", softmax(scores, -1), v).reshape(time, 8) @ np.asarray(attention.out.weight)
    found = jax.jit(lambda x: attention(attention.rest(), x, Context())[1])(x)
    np.testing.assert_allclose(found, expected, atol=2e-4)  # angles up to 130 round to 1e-5 in float32


def test_the_gru_layer_is_the_equinox_cell():
    @jax.jit
    def both(x):
        cell = eqx.nn.GRUCell(2, 3, key=jax.random.key(0))
        return GRULayer(cell)(jnp.ones(3), x, Context())[0], cell(x[1], cell(x[0], jnp.ones(3)))

    np.testing.assert_allclose(*both(np.float32([[1, -2], [0.5, 3]])), atol=1e-6)


def test_rematerialising_in_bfloat16_only_rounds_the_gradient():
    def gradient(**options):
        def loss(model):
            return model.head(model(model.rest(), jnp.arange(6))[1])[:, 0].sum()

        config = RWKVConfig(vocab_size=6, width=8, depth=2, **options)
        return jax.jit(lambda key: eqx.filter_grad(loss)(config.build(key)).blocks.mixer.value.weight)(
            jax.random.key(0)
        )

    wide, narrow = gradient(), gradient(precision="bfloat16", rematerialise=True)
    assert narrow.dtype == np.float32
    assert 1e-4 < np.linalg.norm(narrow - wide) / np.linalg.norm(wide) < 0.03  # bfloat16 keeps eight bits


def test_a_width_that_the_heads_cannot_split_is_refused():
    with pytest.raises(UrchinError, match="multiple of 16"):
        TransformerConfig(width=24)
