import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

from tests.analysis.untrained import TEXT, build, tokenizer
from urchin.analysis.activity import measure_activity, sample_windows
from urchin.analysis.interventions import clamp, lesion
from urchin.analysis.plots import draw_raster
from urchin.analysis.recording import record, record_settling
from urchin.data.cache import tokenize
from urchin.data.corpus import Corpus
from urchin.dynamics import Parallel, Serial
from urchin.dynamics.neurons import leak
from urchin.errors import UrchinError
from urchin.models import FlagshipConfig, GRUConfig, SpikeGPTConfig, count_parameters
from urchin.runs.text_model import TextModel


def read(model, mode=Serial(), text=TEXT):
    return record(TextModel(model, tokenizer()), text, mode)


def test_a_recording_lines_up_with_the_tokens_and_their_scores():
    model, recording = build(), read(build())
    np.testing.assert_allclose(recording.bits, TextModel(model, tokenizer()).surprisal(TEXT).bits, rtol=1e-5)
    # The voltage after reading a token is what predicts the next one.
    following = model.head.log_probability(*map(jnp.asarray, (recording.regions[0].voltage[:-1], recording.tokens[1:])))
    np.testing.assert_allclose(-following / np.log(2), recording.bits[1:], rtol=1e-5)


def test_labels_spell_the_text_and_name_a_character_where_it_is_complete():
    labels = read(build(), text="龙 the\r\nZ").labels
    assert labels == ["", "", "", "龙", " the", "\r\n", "", "Z"]


def test_time_constants_come_from_the_decays_that_the_neuron_uses():
    constants, neuron = read(build()).regions[0].time_constants, build().region.neuron
    np.testing.assert_allclose(constants["exc"], -1 / np.log(leak(neuron.tau_exc)), rtol=1e-4)
    np.testing.assert_allclose(constants["res"], -1 / np.log(0.3), rtol=1e-4)


def test_a_threshold_is_shown_only_where_the_spikes_bear_it_out():
    recorded = read(clamp(build(), 0, firing=True, voltage=-9.0)).regions[0]
    assert np.isnan(recorded.threshold[0])
    np.testing.assert_array_equal(recorded.threshold[1:], build().region.neuron.threshold[1:])


def test_the_first_sweep_that_changes_nothing_is_the_count_that_activity_reports():
    flips = record_settling(TextModel(build(), tokenizer()), TEXT, sweeps=64)[0]
    (activity,) = measure_activity(build(), np.array([[tokenizer().separator, *tokenizer().encode(TEXT)]]))
    assert flips[0] > 0
    assert activity.max_sweeps == list(flips).index(0) + 1 > 2


def test_activity_counts_the_neurons_that_never_or_always_fire():
    thresholds = jnp.array([1e9] * 7 + [-1e9] * 3)
    model = eqx.tree_at(lambda model: model.region.neuron.threshold, build(), thresholds)
    stream = tokenize(Corpus.from_texts([TEXT]), tokenizer())
    (activity,) = measure_activity(model, *sample_windows(stream))
    assert (activity.never_fire, activity.always_fire, activity.mean_rate) == pytest.approx((0.7, 0.3, 0.3))


def test_a_lesion_is_the_same_as_cutting_every_outgoing_weight():
    model, gone = build(), jnp.array([1, 9])
    cut = eqx.tree_at(
        lambda model: (model.region.synapse.strength, model.head.weight),
        model,
        (model.region.synapse.strength.at[gone].set(0), model.head.weight.at[:, gone].set(0)),
    )
    lesioned = read(lesion(model, [1, 9]))
    np.testing.assert_allclose(lesioned.bits, read(cut).bits, rtol=1e-6)
    assert read(model).regions[0].spikes[:, gone].any()
    assert not lesioned.regions[0].spikes[:, gone].any()


def test_a_clamp_reaches_the_other_neurons_alike_in_both_modes():
    model = clamp(build(), np.arange(10) == 9, firing=True, voltage=2.5)
    serial, parallel = (read(model, mode).regions[0] for mode in (Serial(), Parallel()))
    assert (serial.spikes[:, 9] == 1).all() and (serial.voltage[:, 9] == 2.5).all()
    assert (serial.spikes[:, :9] != read(build()).regions[0].spikes[:, :9]).any()
    np.testing.assert_array_equal(parallel.spikes, serial.spikes)
    assert count_parameters(model) == count_parameters(build())


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: lesion(build(), [10]), "10 neurons"),
        (lambda: lesion(build(), np.ones(3, bool)), "10 neurons"),
        (lambda: lesion(build(), 0, region=1), "no region 1"),
        (lambda: clamp(build(), 0), "Nothing to clamp"),
        (lambda: lesion(build(SpikeGPTConfig(vocab_size=300, width=8, depth=2)), 0), "share one neuron"),
        (lambda: read(build(), text=""), "empty"),
        (lambda: read(build(GRUConfig(vocab_size=300, width=8))).region(0), "no spiking region"),
    ],
)
def test_a_request_that_would_do_nothing_is_refused(attempt, message):
    with pytest.raises(UrchinError, match=message):
        attempt()


def test_a_text_model_is_lesioned_whole_and_keeps_its_neurons_further_outputs(tmp_path):
    config = FlagshipConfig(vocab_size=300, width=8, neurons=8, depth=1)
    lm = lesion(TextModel(build(config), tokenizer(), config), [0, 1])
    recorded = record(lm, TEXT).regions[0]
    assert lm.config is None
    assert not recorded.voltage[:, :2].any() and recorded.voltage[:, 2:].any()
    assert list(recorded.outputs) == ["gate"]
    draw_raster(lm, "the cat", tmp_path / "raster.png")
    assert (tmp_path / "raster.png").read_bytes().startswith(b"\x89PNG")
