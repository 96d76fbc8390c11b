from functools import partial
from types import SimpleNamespace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urchin.dynamics import IzhikevichConfig, Neuron, Region, RegionConfig, Serial, fused, spike
from urchin.dynamics.adaptation import Adaptation
from urchin.dynamics.fused import Fused, fused_applies
from urchin.dynamics.plasticity import ShortTermPlasticity
from urchin.errors import UrchinError
from urchin.experiments.presets import PRESETS
from urchin.models.counts import shapes_of


class HardReset(Neuron):
    """A user's neuron: it reads its own spike, rests away from zero and has a scalar parameter and a plain one."""

    floor: jax.Array
    decay: jax.Array
    threshold: float = 0.5

    def rest(self):
        return {"v": self.floor}

    def __call__(self, past, current):
        voltage = past.v(self.decay * (1 - past.spikes), current)
        return spike(voltage - self.threshold), voltage


def built(**options):
    return jax.jit(RegionConfig(**{"neurons": 16} | options).build)(jax.random.key(0))


REGIONS = {
    "adaptation and plasticity": partial(built, adaptation=Adaptation(), plasticity=ShortTermPlasticity()),
    "past.previous": partial(built, neuron=IzhikevichConfig()),
    "no synapse": partial(built, lateral=False),
    "own neuron, delay 3": lambda: Region(HardReset(jnp.full(16, -0.3), jnp.float32(0.8)), built().synapse, 3),
}


def inputs(region, *batch, time=7):
    """A state in mid-document, a drive with NaN under its padding, and the two masks."""
    rng = np.random.default_rng(0)
    valid, reset = rng.random((*batch, time)) > 0.2, rng.random((*batch, time)) < 0.15
    width = region.rest().spikes.shape[-1] * region.neuron.inputs_per_neuron
    drive = np.where(valid[..., None], rng.standard_normal((*batch, time, width), np.float32), np.nan)
    state = jax.tree.map(lambda x: np.float32(rng.random((*batch, *x.shape)) < 0.3), region.rest())
    return jax.tree.map(jnp.asarray, (state, drive, valid, reset))


def values_and_gradients(run, region, state, drive, *masks):
    """Every output, and the gradient of a sum that weighs each of their entries differently."""

    def total(arguments):
        outputs = run(*arguments, *masks)
        leaves = jax.tree.leaves(eqx.filter(outputs, eqx.is_inexact_array))
        return sum(x.ravel() @ jnp.cos(jnp.arange(x.size) + i) for i, x in enumerate(leaves)), outputs

    return eqx.filter_grad(total, has_aux=True)((region, state, drive))


def over_batch(mode):
    return lambda region, *sequences: jax.vmap(partial(mode, region))(*sequences)


def both(function, *arguments):
    return [eqx.filter_jit(function)(mode, *arguments) for mode in (Fused(interpret=True), Serial())]


@pytest.mark.parametrize("name", REGIONS)
def test_a_batch_has_the_serial_values_and_gradients(name, assert_close):
    region = REGIONS[name]()
    found, expected = both(lambda mode, *a: values_and_gradients(over_batch(mode), *a), region, *inputs(region, 19))
    assert 0 < expected[1][1].spikes.mean() < 1
    assert_close(found, expected)


@pytest.mark.parametrize("name", REGIONS)
def test_both_kernels_lower_for_cuda_and_a_batch_shares_one_copy_of_the_weights(name, cuda_kernels):
    region = REGIONS[name]()
    kernels = cuda_kernels(partial(values_and_gradients, over_batch(Fused())), region, *inputs(region, 40))
    assert len(kernels) == 2
    assert all("tensor<40x7x16xf32>" in kernel and "40x16x16xf32" not in kernel for kernel in kernels)


def test_the_flagships_regions_have_the_serial_values_and_gradients_and_lower_for_cuda(assert_close, cuda_kernels):
    rng = np.random.default_rng(0)
    for shapes in shapes_of(PRESETS["flagship"].model).regions:
        region = jax.tree.map(lambda x: jnp.asarray((rng.random(x.shape) - 0.5).clip(0) / 4, x.dtype), shapes)
        arguments = region, *inputs(region, 2, time=4)
        found, expected = both(lambda mode, *a: values_and_gradients(over_batch(mode), *a), *arguments)
        assert 0 < expected[1][1].spikes.mean() < 1
        assert_close(found, expected)
        assert len(cuda_kernels(partial(values_and_gradients, over_batch(Fused())), *arguments)) == 2


def test_a_sum_over_neurons_leaves_out_the_padding_and_other_mixing_is_refused(assert_close):
    def region_with(mix):
        class Mixing(HardReset):
            def __call__(self, past, current):
                return super().__call__(past, current - mix(jnp.exp(current)))

        return Region(Mixing(jnp.zeros(24), jnp.float32(0.8)))

    region = region_with(jnp.mean)
    assert_close(*both(values_and_gradients, region, *inputs(region)))
    for mix in (jnp.max, jnp.cumsum, partial(jnp.roll, shift=1)):
        with pytest.raises(UrchinError, match="across tiles"):
            jax.eval_shape(partial(Fused(interpret=True), region_with(mix)), *inputs(region))


def test_one_sequence_without_masks_has_the_serial_values_and_gradients(assert_close):
    region = built()
    state, drive, _, _ = inputs(region)
    assert_close(*both(values_and_gradients, region, state, jnp.nan_to_num(drive)))


def test_the_sequences_of_a_batch_keep_their_own_gradients(assert_close):
    region = built()
    per_sequence = lambda mode, *a: jax.vmap(partial(values_and_gradients, mode, region))(*a)  # noqa: E731
    assert_close(*both(per_sequence, *inputs(region, 3)))


def test_nested_batches_and_an_ensemble_of_regions_match(assert_close):
    region = built()
    ensemble = jax.tree.map(lambda x: jnp.stack([x, x[::-1]]), region)
    run = lambda mode, regions, *a: jax.vmap(lambda r: over_batch(over_batch(mode))(r, *a))(regions)  # noqa: E731
    assert_close(*both(run, ensemble, *inputs(region, 2, 3)))


@pytest.mark.parametrize(("neurons", "cause"), [(8, "at least 16"), (400, "too many")])
def test_a_region_that_the_kernel_cannot_hold_is_refused(neurons, cause):
    def run():
        region = built(neurons=neurons)
        return Fused()(region, region.rest(), jnp.zeros((2, neurons)))

    with pytest.raises(UrchinError, match=cause):
        jax.eval_shape(run)


@pytest.mark.parametrize(
    ("settings", "cause"), [({"synapse.max_delay": 2}, "delays"), ({"neuron": "resonate_and_fire"}, "one real 'z'")]
)
def test_equations_that_the_kernel_lacks_are_refused(settings, cause):
    def run():
        region = RegionConfig(neurons=16).with_settings(settings).build(jax.random.key(0))
        return Fused()(region, region.rest(), jnp.zeros((2, 16)))

    with pytest.raises(UrchinError, match=cause):
        jax.eval_shape(run)


def test_a_kernel_that_miscomputes_on_the_device_is_not_chosen():
    class Faulty(Serial):
        def run(self, region, state, drive, valid, reset):
            return super().run(region, state, drive.at[-1, -1].set(0), valid, reset)

    shapes = jax.eval_shape(built)
    assert fused._agrees_with_serial(shapes, Fused(interpret=True))
    assert not fused._agrees_with_serial(shapes, Faulty())


def test_the_kernel_applies_only_on_a_recent_gpu_and_to_what_it_can_lower(monkeypatch, cuda_kernels):
    class Sorting(HardReset):
        def __call__(self, past, current):
            return super().__call__(past, jnp.sort(current))

    def applies(region, capability="9.0", platform="cuda 13000"):
        device = SimpleNamespace(client=SimpleNamespace(platform_version=platform), compute_capability=capability)
        monkeypatch.setattr(jax, "local_devices", lambda **_: [device])
        return fused_applies(region)

    monkeypatch.setattr(fused, "_agrees_with_serial", lambda region, mode: True)  # that takes a real GPU
    plain, odd = jax.eval_shape(built), jax.eval_shape(partial(built, neurons=400))
    assert applies(plain)
    assert not applies(plain, "7.5") and not applies(plain, None, "cpu") and not applies(odd)
    assert not applies(Region(Sorting(jnp.zeros(16), jnp.float32(0.8))))
