import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urchin.dynamics import RegionConfig, Wiring
from urchin.errors import UrchinError
from urchin.models import (
    BlocksConfig,
    FlagshipConfig,
    GRUConfig,
    HebbianConfig,
    RWKVConfig,
    UrchinConfig,
    count_parameters,
    with_precision,
)
from urchin.models.counts import shapes_of
from urchin.models.factored_head import FactoredHead
from urchin.models.hebbian import HebbianCells, senders_of

FLAGSHIP = FlagshipConfig(vocab_size=9, width=4, neurons=10, cells=2, feed_forward=3)


def test_the_flagships_regions_take_every_mechanism():
    settings = {"region.adaptation.beta": 0.1, "region.plasticity.use": 0.3, "region.delay": 3}
    model = shapes_of(
        FLAGSHIP.with_settings(settings | {"region.wiring.regions": [1, 1], "region.wiring.inputs": ["0"]})
    )
    state, features, _ = eqx.filter_eval_shape(lambda model: model(model.rest(), jnp.arange(5)), model)
    assert {"membrane", "adaptation", "use"} <= state[0].neurons.variables.keys()
    assert (state[0].neurons.spikes.shape, model.stages[0].inward.weight.shape) == ((3, 10), (4, 3 * 5))
    assert features.shape == (5, 4)


def test_any_neuron_gets_as_many_currents_as_it_reads():
    assert shapes_of(FLAGSHIP.with_settings({"region.neuron": "lif"})).stages[0].inward.weight.shape == (4, 10)
    assert shapes_of(UrchinConfig().with_settings({"region.neuron": "shunting"})).embedding.shape[1] == 3 * 128


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"region.neurons": 7}, "set its neurons"),
        ({"region.lateral": False}, "lateral"),
        ({"inhibitory": 1}, "Hebbian"),
    ],
)
def test_what_the_flagship_cannot_follow_is_refused(settings, message):
    with pytest.raises(UrchinError, match=message):
        FLAGSHIP.with_settings(settings)


def test_hebbian_cells_need_a_region_before_them():
    with pytest.raises(UrchinError, match="put a region before"):
        shapes_of(BlocksConfig(blocks=(HebbianConfig(cells=2),)))


def test_hebbian_cells_hear_the_excitatory_neurons_of_every_wired_region():
    senders = senders_of(RegionConfig(neurons=6, inhibitory=1 / 3, wiring=Wiring(regions=(1, 1))))

    @jax.jit
    def heard(key):
        cells = HebbianCells(2, senders, 2, "float32", key)
        return cells(cells.rest(), jnp.ones((1, 2)), jnp.arange(6.0)[None], None, None)[0].spikes

    np.testing.assert_array_equal(heard(jax.random.key(0)), [0, 1, 3, 4])


@pytest.mark.parametrize("kind", [UrchinConfig, FlagshipConfig, GRUConfig, RWKVConfig])
def test_a_heads_tag_chooses_it_in_python_as_in_settings(kind):
    assert kind(head="factored") == kind().with_settings({"head": "factored"})
    assert isinstance(shapes_of(kind(head="factored")).head, FactoredHead)


@pytest.mark.parametrize("config", [FLAGSHIP, GRUConfig(vocab_size=9, width=4)], ids=["flagship", "gru"])
def test_the_precision_changes_on_a_copy_and_back(config):
    def rounds(model):
        return "bf16" in str(jax.make_jaxpr(lambda model: model(model.rest(), jnp.arange(3))[1])(model))

    model = shapes_of(config)
    narrow = with_precision(model, "bfloat16")
    assert [rounds(each) for each in (model, narrow, with_precision(narrow, "float32"))] == [False, True, False]


def test_a_complex_parameter_counts_as_two():
    assert count_parameters((np.zeros(3, np.complex64), np.zeros(2), np.zeros(9, bool))) == 8
