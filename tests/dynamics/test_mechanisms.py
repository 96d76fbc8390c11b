import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import optax
import pytest

from urchin.config import convert
from urchin.dynamics import (
    LIF,
    Activity,
    Adaptation,
    Region,
    RegionConfig,
    Serial,
    Settling,
    ShortTermPlasticity,
    Synapse,
    Wiring,
)
from urchin.dynamics.fused import Fused
from urchin.errors import UrchinError
from urchin.models import Info, UrchinConfig
from urchin.testing.cases import compiled
from urchin.training import TrainState, make_step
from urchin.training.stdp import Signals, STDPConfig

build = compiled(lambda config: config.build(jax.random.key(0)))


@compiled
def run(region, drive, mode=Serial()):
    return mode(region, region.rest(), drive)[1]


def lif(*columns):
    return LIF(*jax.device_put([np.array(column, np.float32) for column in columns]))


def test_adaptation_slows_firing_under_constant_input():
    neuron = lif([0] * 50, [0] * 50, [1] * 50, [1] * 50)
    drive = np.tile(np.linspace(1.8, 2.5, 50, dtype=np.float32), (60, 1))
    plain, adaptive = (
        np.asarray(run(Region(each), drive).spikes).reshape(4, -1).mean(1)
        for each in (neuron, Adaptation().apply(neuron))
    )
    assert (np.diff(plain) >= 0).all() and plain[-1] > 0.9
    assert (np.diff(adaptive) < 0).all() and adaptive[-1] < adaptive[0] / 2


def releases(plasticity, times):
    """What each spike at `times` releases, read from the current that it causes in a second neuron."""
    synapse = Synapse(*jax.device_put((np.ones((2, 2), np.float32), np.ones(2, bool), np.eye(2, k=1, dtype=bool))))
    drive = np.zeros((40, 2), np.float32)
    drive[times, 0] = 10
    activity = run(Region(lif([-40, -40], [-40, -40], [1, 1], [0, 0]), plasticity.apply(synapse)), drive)
    return np.log(np.expm1(np.asarray(activity.variables["exc"])[np.add(times, 1), 1]))


@pytest.mark.parametrize(
    ("plasticity", "facilitates"),
    [(ShortTermPlasticity(), True), (ShortTermPlasticity(use=0.5, facilitation=2.0, recovery=30.0), False)],
)
def test_the_paired_pulse_ratio_is_tsodyks_and_markrams(plasticity, facilitates):
    rest = plasticity.use
    for gap in (3, 8, 30):
        first = rest + rest * (1 - rest)
        relaxed = rest + (first - rest) * np.exp(-gap / plasticity.facilitation)
        second = (relaxed + rest * (1 - relaxed)) * (1 - first * np.exp(-gap / plasticity.recovery))
        found = releases(plasticity, [2, 2 + gap])
        np.testing.assert_allclose(found, [first, second], rtol=1e-4)
        assert (found[1] > found[0]) == facilitates


def test_the_papers_form_cannot_facilitate():
    first, second = releases(ShortTermPlasticity(form="paper"), [2, 5])
    assert second <= first + 1e-5


def test_the_most_extreme_plasticity_stays_finite_under_constant_firing():
    assert np.isfinite(releases(ShortTermPlasticity(use=0.95, facilitation=1000.0), list(range(38)))).all()


def test_the_stdp_window_has_the_right_signs_and_time_constants():
    # Neuron j fires once, at token j, so entry (i, j) is the window at a lag of j - i.
    lag = np.arange(30) - np.arange(30)[:, None]
    window = np.where(lag >= 0, np.exp(-lag / 10), 0) - np.where(lag <= 0, 1.05 * np.exp(lag / 20), 0)
    spikes, timing = np.eye(30, dtype=np.float32)[None], compiled(STDPConfig().timing)
    np.testing.assert_allclose(30 * np.asarray(timing(spikes)), window, atol=1e-5)
    same_document = (np.arange(30) < 12) == (np.arange(30) < 12)[:, None]
    found = timing(spikes, None, (np.arange(30) == 12)[None])
    np.testing.assert_allclose(30 * np.asarray(found), window * same_document, atol=1e-5)


def test_stdp_changes_only_existing_excitatory_pairs_by_the_reward_and_keeps_dales_law():
    stdp = STDPConfig(baseline=None)
    model = build(UrchinConfig(vocab_size=9, region=RegionConfig(neurons=10, wiring=Wiring(density=0.7))))
    tokens, optimiser = np.random.default_rng(0).integers(9, size=(2, 30)), optax.chain(optax.sgd(0.0), stdp.build())

    def objective(model, reward, key):
        info = jax.vmap(lambda row: model(model.rest(), row)[2])(tokens)
        return jnp.zeros(()), {"spikes": info.activity[0].spikes}, stdp.signals(model, info, reward)

    @compiled
    def update(reward):
        state, metrics = make_step(objective, optimiser)(TrainState.new(model, optimiser, jax.random.key(0)), reward)
        return state.model, stdp.timing(metrics["spikes"])

    before = model.region.synapse
    plastic = np.asarray(before.mask) & np.outer(before.excitatory, before.excitatory)
    for reward in (-2, 50):
        after, timing = update(np.float32(reward))
        unclamped = np.asarray(before.strength) + 0.01 * reward * np.asarray(timing) * plastic
        assert np.asarray(timing)[plastic].any() and (reward < 0 or unclamped.min() < 0)
        np.testing.assert_allclose(after.region.synapse.strength, np.maximum(unclamped, 0), atol=1e-6)
        np.testing.assert_array_equal(after.embedding, model.embedding)


def test_with_a_baseline_only_a_better_reward_than_usual_counts_and_it_is_bounded():
    rule, one = STDPConfig(rate=1.0, baseline=0.5).build(), jnp.ones(())
    state, changes = rule.init(None), []
    for reward in (3, 3, 4, -50, 1000):
        change, state = rule.update(0 * one, state, signals=Signals(one, reward * one))
        changes.append(change)
    np.testing.assert_allclose(changes, [0, 0, 4 - (4 + 3 / 2 + 3 / 4) / 1.75, 0, 1], atol=1e-6)


def test_blocks_and_a_matrix_decide_the_mask_and_each_region_has_its_own_split():
    wiring = msgspec.structs.replace(Wiring.from_matrix(1 - np.eye(6)), regions=(2, 1), blocks=("0E->1", "i -> I"))
    config = RegionConfig(neurons=6, inhibitory=(0.25, 0.5), wiring=wiring)
    assert convert(msgspec.to_builtins(config), RegionConfig) == config
    signs = np.zeros((6, 6))
    signs[:3, 4:], signs[3, 5], signs[5, 3] = 1, -1, -1
    np.testing.assert_array_equal(np.sign(build(config).weights), signs)


def test_sparse_wiring_has_its_density():
    assert abs(np.mean(np.asarray(build(RegionConfig(wiring=Wiring(density=0.1))).synapse.mask)) - 0.1) < 0.01


def test_input_reaches_the_read_region_only_through_spikes():
    wiring = Wiring(regions=(1, 1), blocks=("0->1",), inputs=("0",), outputs=("1E",))
    model = build(UrchinConfig(vocab_size=9, region=RegionConfig(neurons=20, wiring=wiring)))
    assert (model.embedding.shape, model.head.weight.shape) == ((9, 10), (9, 8))
    features = compiled(lambda model, tokens: jax.vmap(lambda row: model(model.rest(), row)[1])(tokens))
    texts = np.random.default_rng(0).integers(9, size=(2, 20))
    assert not np.array_equal(*np.asarray(features(model, texts)))
    cut = eqx.tree_at(lambda m: m.region.synapse.mask, model, jnp.asarray(np.zeros((20, 20), bool)))
    np.testing.assert_array_equal(*np.asarray(features(cut, texts)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"wiring": Wiring(blocks=("E-I",))}, "not a block"),
        ({"wiring": Wiring(blocks=("E->",))}, "not a population"),
        ({"wiring": Wiring(inputs=("1",))}, "has no neurons"),
        ({"wiring": Wiring(regions=(1, 99))}, "region empty"),
        ({"wiring": Wiring(matrix=((1, 0), (0, 1)))}, "8 by 8"),
        ({"inhibitory": (0.1, 0.2)}, "one for each region"),
        ({"lateral": False, "plasticity": ShortTermPlasticity()}, "needs synapses"),
    ],
)
def test_a_region_that_cannot_be_built_is_refused_at_once(settings, message):
    with pytest.raises(UrchinError, match=message):
        RegionConfig(neurons=8, **settings)


def test_a_matrix_of_weights_is_not_taken_for_a_mask():
    with pytest.raises(UrchinError, match="only 0 and 1"):
        Wiring.from_matrix([[0, 0.5], [1, 0]])


def test_the_mechanisms_run_together_in_the_fused_kernel():
    everything = {"adaptation": Adaptation(), "plasticity": ShortTermPlasticity(), "wiring": Wiring(density=0.5)}
    region = build(RegionConfig(neurons=16, **everything))
    drive = np.random.default_rng(0).normal(size=(12, 16)).astype(np.float32)
    serial, fused = run(region, drive), run(region, drive, Fused(interpret=True))
    assert np.asarray(serial.spikes).any()
    np.testing.assert_allclose(fused.voltage, serial.voltage, atol=1e-5)


def test_a_setting_chooses_the_neuron_and_one_that_it_does_not_use_is_refused():
    config = RegionConfig(neurons=6, wiring=Wiring(density=0.5)).with_settings({"neuron": "shunting"})
    assert build(config).weights.shape == (6, 18)
    assert build(config.with_settings({"synapse.reach": 2})).weights.shape == (6, 12)
    with pytest.raises(UrchinError, match="ShuntingConfig does not use init"):
        config.with_settings({"init": "paper"})
    with pytest.raises(UrchinError, match="reach is 4"):
        build(config.with_settings({"synapse.reach": 4}))


def test_adaptation_slows_any_neuron_that_has_a_threshold_and_is_refused_for_others():
    config = RegionConfig(neurons=20, lateral=False).with_settings({"neuron": "current_based"})
    drive = np.full((60, 20), 1.5, np.float32)
    plain, adaptive = (
        np.asarray(run(build(each), drive).spikes).reshape(3, -1).mean(1)
        for each in (config, config.with_settings({"adaptation.beta": 0.2}))
    )
    assert plain[-1] >= plain[0] > adaptive[0] > adaptive[-1] > 0
    with pytest.raises(UrchinError, match="Izhikevich has none"):
        build(config.with_settings({"neuron": "izhikevich", "adaptation": {}}))


def test_a_synapse_learns_the_delay_at_which_its_spike_is_wanted():
    neuron, drive = lif([-40, -40], [-40, -40], [1, 9], [0, 0]), np.zeros((8, 2), np.float32)
    drive[0, 0] = 10

    def heard(delay):
        wires = jnp.full((2, 2), 4.0), jnp.ones(2, bool), jnp.eye(2, k=1, dtype=bool)
        region = Region(neuron, Synapse(*wires, delays=jnp.full((2, 2), delay), max_delay=4))
        return jnp.log(jnp.expm1(Serial()(region, region.rest(), jnp.asarray(drive))[1].variables["exc"][:, 1]))

    np.testing.assert_allclose(compiled(heard)(np.float32(2.25)), [0, 0, 0, 3, 1, 0, 0, 0], atol=1e-5)
    slope, delay = compiled(jax.grad(lambda delay: (heard(delay) @ np.arange(8.0) / 4 - 4.5) ** 2)), jnp.float32(0)
    for _ in range(12):
        delay -= 0.3 * slope(delay)
    np.testing.assert_allclose(delay, 3.5, atol=0.01)


def test_stdp_reaches_only_the_first_current_of_a_neuron_that_has_several():
    region = build(RegionConfig(neurons=5).with_settings({"neuron": "shunting"}))

    class Regions(eqx.Module):
        regions: tuple

    spikes = jnp.eye(5)[None]
    info = Info((Activity(spikes, spikes, {}, Settling()),))
    change = STDPConfig().signals(Regions((region,)), info, 1.0).timing.regions[0].synapse.strength
    assert np.asarray(change[:4, :4]).all() and np.count_nonzero(change) == 16
