import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import urchin
from urchin.analysis.operations import count_bytes
from urchin.cli import main
from urchin.data.tracks import TRACKS
from urchin.experiments.continuation import exposure_of, settings_of
from urchin.models.quantisation import Quantised, dequantise, quantise_weights
from urchin.runs.weights import load_weights, named_arrays, save_weights

PAIR = '{"sentence_good": "a secret cat", "sentence_bad": "cat secret a"}'


class Own(eqx.Module):
    table: eqx.nn.Embedding
    layer: eqx.nn.Linear
    routed: jax.Array
    mask: jax.Array
    phases: jax.Array
    classes: jax.Array
    activation: object


@pytest.fixture(scope="module")
def own():
    rng, key = np.random.default_rng(0), jax.random.key(0)
    rows = rng.normal(size=(20, 16)) * np.logspace(-4, 2, 20)[:, None]
    routed = rng.normal(size=(3, 32, 8)) * (rng.random((3, 32, 8)) < 0.5) * np.arange(8)
    mask = np.where(np.tri(16), rng.normal(size=(16, 16)), -1e9)
    arrays = jax.device_put((routed, mask, mask * 1e-9j, np.arange(256).reshape(16, 16)))
    return Own(eqx.nn.Embedding(weight=jax.device_put(rows)), eqx.nn.Linear(16, 16, key=key), *arrays, jnp.tanh)


@pytest.fixture(scope="module")
def small_run(finished_run, english_file, tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    (pairs := data / "full_eval/blimp_filtered/a.jsonl").parent.mkdir(parents=True)
    pairs.write_text(PAIR)
    main([*map(str, ["quantise", finished_run, "--out", data / "small", "--dev", english_file, "--data", data])])
    return data / "small"


def test_each_weight_is_within_half_a_step_of_its_own_row_or_column(own):
    rounded = dequantise(quantise_weights(own))
    for name, axis in {"table.weight": -1, "layer.weight": -2, "routed": -2}.items():
        before, after = (np.asarray(named_arrays(model)[name]) for model in (own, rounded))
        assert (np.abs(after - before) <= np.abs(before).max(axis, keepdims=True) / 253).all()
        assert (after != before).any()
        assert not after[before == 0].any()


def test_only_matrices_and_tables_of_real_weights_are_rounded(own):
    small = quantise_weights(own)
    assert {name for name, array in named_arrays(small).items() if array.dtype == np.int8} == {
        "table.weight.codes",
        "layer.weight.codes",
        "routed.codes",
    }
    assert small.mask is own.mask
    assert eqx.tree_equal(quantise_weights(small).routed.codes, small.routed.codes)


def test_every_synapse_keeps_its_sign_and_none_appears_or_vanishes():
    rng, lateral = np.random.default_rng(0), (32, 32)
    strength = rng.normal(size=lateral) * 10.0 ** rng.integers(-6, 1, lateral) * (rng.random(lateral) < 0.8)
    synapse = urchin.Synapse(*jax.device_put((strength, rng.random(32) < 0.8, rng.random(lateral) < 0.7)))
    small = quantise_weights(synapse)
    assert isinstance(small.strength, Quantised)
    assert (np.sign(dequantise(small).weights) == np.sign(synapse.weights)).all()


def test_a_file_of_8_bit_weights_opens_as_it_was_and_a_wrong_scale_is_refused(own, tmp_path):
    small, path = quantise_weights(own), tmp_path / "weights"
    save_weights(path, small)
    assert eqx.tree_equal(load_weights(path, own), small)
    arrays = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file(arrays | {"routed.scale": arrays["routed.scale"][:2]}, path)
    with pytest.raises(urchin.UrchinError, match=r"routed\.scale"):
        load_weights(path, own)


def test_a_model_stays_in_8_bits_through_saving_and_is_plain_when_asked_for(finished_run, tmp_path):
    whole = urchin.load(finished_run)
    urchin.save(urchin.quantise(whole), tmp_path / "small")
    small = urchin.load(tmp_path / "small")
    assert count_bytes(small.stored) < 0.4 * count_bytes(whole.stored)
    assert eqx.tree_equal(small.model, urchin.quantise(whole).model)
    assert jax.tree.structure(small.model) == jax.tree.structure(whole.model)
    assert settings_of(small).model == whole.config


def test_the_copy_has_its_own_scores_and_the_runs_history(small_run, finished_run, english_file):
    whole, small = urchin.load(finished_run), urchin.load(small_run)
    before, after = (lm.score(english_file).bits_per_byte for lm in (whole, small))
    summary = small.run.summary()
    assert (summary["dev_bits_per_byte_before_rounding"], summary["dev_bits_per_byte"]) == (before, after)
    assert 0 < abs(after - before) < 0.005
    assert len(summary["activity"]) == len(small.model.regions)
    assert urchin.babylm.stored_results(small).scores["blimp"].score in (0, 100)
    assert small.run.metrics() == whole.run.metrics()
    assert (exposure_of(small), settings_of(small)) == (exposure_of(whole), settings_of(whole))


def test_the_copy_holds_no_text_and_no_path(small_run, finished_run):
    files = [path for path in small_run.rglob("*") if path.is_file()]
    sample = json.dumps(urchin.load(finished_run).run.summary()["dev_sample"], ensure_ascii=False)
    for private in (sample, "secret", small_run.parents[1].name):
        assert not [path for path in files if private.encode() in path.read_bytes()]
    assert not (small_run / "checkpoints").exists()


def test_a_copy_that_was_not_scored_claims_no_score(finished_run, tmp_path, capsys):
    main(["quantise", str(finished_run), "--out", str(tmp_path / "small"), "--json"])
    assert json.loads(capsys.readouterr().out)["after"] is None
    assert not [name for name in urchin.load(tmp_path / "small").run.summary() if name.startswith("dev_")]


def test_the_copy_is_no_seed_of_its_original_and_is_not_resumed(finished_run, english_file, tiny_config, tmp_path):
    main(["quantise", str(finished_run), "--out", str(tmp_path / "small")])
    assert urchin.compare([finished_run, tmp_path / "small"]).settings[1].settings == {"weight_bits": 8}
    with pytest.raises(urchin.UrchinError, match="8-bit"):
        urchin.pretrain(
            tiny_config, urchin.open_corpus(english_file), out=tmp_path / "small", track=TRACKS["strict-small"]
        )
