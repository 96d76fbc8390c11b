import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from urchin.dynamics import Neuron, Parallel, Region, RegionConfig, Serial, Synapse, clamp_signs, spike
from urchin.dynamics.surrogates import SURROGATES
from urchin.errors import UrchinError
from urchin.kernels.softplus import softplus, softplus_of_spike

HOSTILE = {
    "huge steps": optax.sgd(1e3),
    "ascent": optax.chain(optax.adam(1.0), optax.scale(-1)),
    "decay past zero": optax.chain(optax.add_decayed_weights(3.0), optax.sgd(1.0)),
}


@pytest.fixture(scope="module")
def region():
    built = RegionConfig(neurons=10).build(jax.random.key(0))
    return eqx.tree_at(lambda r: r.synapse.mask, built, jnp.asarray(np.random.default_rng(0).random((10, 10)) < 0.6))


@pytest.mark.parametrize("optimiser", HOSTILE.values(), ids=HOSTILE)
def test_dales_law_and_the_mask_survive_any_optimiser(region, optimiser):
    signs = np.where(np.arange(10) < 8, 1, -1)[:, None]

    @jax.jit
    def update(synapse, state):
        gradient = eqx.filter_grad(lambda s: jnp.sum(signs * s.weights))(synapse)  # asks for every sign to flip
        updates, state = optimiser.update(gradient, state, eqx.filter(synapse, eqx.is_inexact_array))
        return eqx.apply_updates(synapse, updates), state

    synapse, crossed = region.synapse, False
    state = optimiser.init(eqx.filter(synapse, eqx.is_inexact_array))
    for _ in range(5):
        synapse, state = update(synapse, state)
        weights = np.asarray(synapse.weights)
        assert (signs * weights >= 0).all() and not weights[~np.asarray(region.synapse.mask)].any()
        crossed |= (np.asarray(synapse.strength) < 0).any()
    assert crossed or np.abs(weights).max() > 4, "The optimiser was not hostile."


def test_clamping_stops_a_weight_at_zero(region):
    pushed = eqx.tree_at(lambda r: r.synapse.strength, region, replace_fn=lambda strength: strength - 0.1)
    np.testing.assert_array_equal(clamp_signs(pushed).synapse.strength, np.maximum(pushed.synapse.strength, 0))


def test_the_cheap_softplus_forms_match_the_plain_formula_in_value_and_gradient():
    weight = np.array([-100, -3, -0.1, 0, 0.1, 3, 100], np.float32)
    spikes = np.array([[0] * 7, [1] * 7], np.float32)

    def value_and_gradient(function):
        value, pull = jax.vjp(function, jnp.asarray(weight), jnp.asarray(spikes))
        return value, *pull(jnp.arange(1.0, 15).reshape(2, 7))

    forms = [lambda w, s: jnp.logaddexp(0, w * s), softplus_of_spike, lambda w, s: softplus(w * s)]
    plain, *cheap = jax.jit(lambda: [value_and_gradient(form) for form in forms])()
    for form in cheap:
        for found, expected in zip(form, plain, strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_the_float32_softplus_is_right_to_a_few_roundings():
    x = np.concatenate([np.linspace(-80, 80, 4001), np.linspace(-1, 1, 4001), [-np.inf, np.inf]]).astype(np.float32)
    np.testing.assert_allclose(jax.jit(softplus)(x), np.logaddexp(0, x.astype(np.float64)), rtol=5e-7)


@pytest.mark.parametrize(("name", "slope"), [("fast_sigmoid", 1 / 9), ("arctan", 0.288400), ("triangle", 0.5)])
def test_a_spike_is_a_step_with_its_surrogates_slope(name, slope):
    step = jax.jit(jax.vmap(jax.value_and_grad(lambda x: spike(x, SURROGATES[name]))))
    value, gradient = step(np.array([-0.5, 0, 0.5], np.float32))
    assert value.tolist() == [0, 0, 1]
    np.testing.assert_allclose(gradient, [slope, 1, slope], rtol=1e-5)


@pytest.mark.parametrize("mode", [Serial(), Parallel()], ids=["serial", "parallel"])
@pytest.mark.parametrize(
    ("equations", "message"),
    [
        (lambda past, x: past.v(0.5, past.v(0.5, x)), "called twice"),
        (lambda past, x: x, "never called"),
        (lambda past, x: past.w(0.5, x), "not a state variable"),
        (lambda past, x: past.v(0, past.previous("w")), "not a state variable"),
        (lambda past, x: past.v(0.5j, x), "make 'v' complex"),
    ],
)
def test_a_misuse_of_past_is_named(mode, equations, message):
    class Misuse(Neuron):
        def rest(self):
            return {"v": jnp.zeros(3)}

        def __call__(self, past, current):
            voltage = equations(past, current)
            return spike(voltage), voltage

    misused = Region(Misuse())
    with pytest.raises((ValueError, AttributeError), match=message):
        jax.eval_shape(lambda: mode(misused, misused.rest(), jnp.ones((4, 3))))


@pytest.mark.parametrize("mode", [Serial(), Parallel()], ids=["serial", "parallel"])
@pytest.mark.parametrize("ago", [0, 4])
def test_spikes_that_are_not_kept_are_refused(region, mode, ago):
    class Impatient(Region):
        def respond(self, solve, spikes_ago, weights, drive):
            return super().respond(solve, lambda _: spikes_ago(ago), weights, drive)

    own = Impatient(region.neuron, region.synapse)
    with pytest.raises(UrchinError, match=f"{ago} tokens ago are not kept"):
        jax.eval_shape(lambda: mode(own, own.rest(), jnp.ones((6, 10))))


@pytest.mark.parametrize("mode", [Serial(), Parallel()], ids=["serial", "parallel"])
@pytest.mark.parametrize(("width", "reached"), [(1, 10), (13, 10), (20, 10), (10, 7)])
def test_a_drive_or_a_synapse_of_the_wrong_width_is_refused(region, mode, width, reached):
    own = Region(region.neuron, Synapse(jnp.ones((10, reached)), jnp.ones(10, bool), jnp.ones((10, reached), bool)))
    with pytest.raises(UrchinError, match=f"has {width} currents and the synapses reach {reached}"):
        jax.eval_shape(lambda: mode(own, own.rest(), jnp.ones((6, width))))


@pytest.mark.parametrize("axis", [-1, -2])
def test_a_population_with_only_a_matrix_of_state_is_counted_along_either_axis(axis):
    class Compartments(Neuron):
        def rest(self):
            return {"v": jnp.zeros((5, 3) if axis == -1 else (3, 5))}

        def __call__(self, past, current):
            voltage = past.v(0.5, jnp.expand_dims(current, axis)).sum(axis)
            return spike(voltage), voltage

    assert Region(Compartments()).rest().spikes.shape == (1, 5)


def test_the_default_sensitivity_is_near_the_one_derived_by_hand(region):
    voltage = jax.jit(lambda drive: Serial()(region, region.rest(), drive)[1].voltage)(
        np.random.default_rng(0).standard_normal((2000, 10), np.float32)
    )
    general, own = jax.jit(lambda x: (Neuron.sensitivity(region.neuron, x), region.neuron.sensitivity(x)))(voltage)
    assert 1 / 3 < np.mean(general) / np.mean(own) < 3
    assert np.asarray(Neuron.sensitivity(region.neuron, 0 * voltage)).max() < 40
