import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.analysis.untrained import SPIKING, build
from urchin.analysis.energy import Prices, estimate_energy
from urchin.analysis.matmuls import count_work
from urchin.analysis.operations import count_operations
from urchin.errors import UrchinError
from urchin.kernels.routed import routed
from urchin.models import GRUConfig, RWKVConfig, SpikeGPTConfig, TransformerConfig
from urchin.models.counts import count

TOKENS = np.random.default_rng(0).integers(300, size=(1, 24))
SMALL = {"vocab_size": 300, "width": 8, "depth": 2}


def test_each_spike_costs_one_accumulate_for_each_synapse_that_it_has():
    mask = jnp.asarray(np.random.default_rng(1).random((10, 10)) < 0.5)
    model = eqx.tree_at(lambda model: model.region.synapse.mask, build(), mask)
    spikes = np.asarray(eqx.filter_jit(model)(model.rest(), TOKENS[0])[2].activity[0].spikes)
    counted = count_operations(model, TOKENS)
    # The last token's spikes have not arrived yet.
    assert counted.effective_acs == pytest.approx((spikes[:-1] @ np.sum(mask, 1)).sum() / 24)
    assert counted.effective_acs > 0
    assert (counted.dense, counted.head, counted.effective_macs) == (3100, 3000, 3000)
    assert counted.activation_sparsity == pytest.approx(1 - spikes.mean())
    assert (counted.neuron_updates, counted.state_bytes) == (10, 3 * 10 * 4)


@pytest.mark.parametrize("config", [SpikeGPTConfig(**SMALL), RWKVConfig(**SMALL), GRUConfig(vocab_size=300, width=8)])
def test_measured_matmuls_match_the_flop_formula_and_none_is_driven_by_spikes(config):
    counted = count_operations(build(config), TOKENS)
    assert counted.dense == counted.real_valued == count(config).flops_per_token / 6
    assert counted.effective_acs == 0
    energy = estimate_energy(counted, Prices(byte=0.0))
    assert energy.event_driven == energy.dense


def test_attention_is_counted_with_the_weights():
    config = TransformerConfig(**SMALL, heads=2, context=4)
    # Each layer multiplies its query with the four cached keys and its own, and as many values.
    assert count_operations(build(config), TOKENS).dense == count(config).multiplying + 2 * 2 * 5 * 8


def test_only_spikes_are_priced_as_accumulates():
    counted = count_operations(build(SPIKING), TOKENS)
    energy = estimate_energy(counted, Prices(mac=10.0, ac=1.0, neuron_update=2.0, elementwise=0.5, byte=0.0))
    neurons = 10 * 2 + counted.elementwise / 2
    assert energy.dense == 3100 * 10 + neurons
    assert energy.event_driven == pytest.approx(3000 * 10 + counted.effective_acs + neurons)


def test_memory_traffic_is_the_rows_that_are_read_and_the_state():
    counted = count_operations(build(SPIKING), TOKENS)
    assert counted.dense_traffic == 4 * (3100 + 10) + 2 * counted.state_bytes
    # Each neuron has all ten synapses, so its spike reads as many weights as it adds.
    assert counted.event_traffic == pytest.approx(counted.dense_traffic - 4 * (100 - counted.effective_acs))
    energy = estimate_energy(counted, Prices(mac=0.0, ac=0.0, elementwise=0.0, byte=2.0))
    assert (energy.dense, energy.event_driven) == (2 * counted.dense_traffic, 2 * counted.event_traffic)


def test_a_routed_product_counts_one_matrix_and_a_table_counts_no_operation():
    weights, table = jnp.ones((3, 4, 5)).at[2, 0, :2].set(0), jnp.array([[1.0, 0, -1, 0]] * 3)
    work = count_work(lambda token: jnp.exp(routed(table[token], weights, token)).sum(), jnp.array(2))[1]
    (matmul,) = work.matmuls
    assert (matmul.dense, matmul.effective, matmul.binary, matmul.weights, matmul.active) == (20, 8, True, 20, 0.5)
    assert (work.looked_up, work.elementwise) == (4, 10)


def test_a_class_based_head_counts_the_groups_and_one_of_them():
    assert count_operations(build(SPIKING.with_settings({"head": "factored"})), TOKENS).head == (17 + 18) * 10


def test_matmuls_are_found_inside_scans_and_calls_and_binary_weights_are_not_spikes():
    weights = jnp.array([[1.0, 0, 1], [1, 1, 1]])

    def function(rows):
        return jax.lax.map(jax.checkpoint(lambda row: jax.jit(jnp.dot)(row, weights)), rows)

    rows = jnp.array([[1.0, 0], [0.5, 2]])
    result, work = count_work(function, rows)
    np.testing.assert_array_equal(result, rows @ weights)
    assert [(p.dense, int(p.effective), bool(p.binary)) for p in work.matmuls] == [(6, 2, True), (6, 5, False)]


def test_a_matmul_that_cannot_be_counted_is_refused_and_not_left_out():
    with pytest.raises(UrchinError, match="inside cond"):
        count_work(lambda x: jax.lax.cond(x[0] > 0, lambda: x @ x, x.sum), jnp.ones(3))


def test_a_complex_multiplication_is_four_real_ones_and_no_spike():
    (matmul,) = count_work(lambda x: x @ jnp.full((2, 3), 1 + 2j), jnp.array([1j, 0]))[1].matmuls
    assert (matmul.dense, int(matmul.effective), bool(matmul.binary)) == (24, 12, False)
