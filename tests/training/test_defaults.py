"""Choices by device, dev scores, memory, and going on from a model."""

import json
import subprocess
import sys
from types import SimpleNamespace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import urchin
from urchin.cli import main
from urchin.data.batches import Batch
from urchin.data.corpus import Corpus
from urchin.data.tracks import TRACKS
from urchin.dynamics import LIFConfig, RegionConfig
from urchin.experiments.continuation import account
from urchin.experiments.language import plan_training
from urchin.models import FlagshipConfig, TransformerConfig
from urchin.models.counts import shapes_of
from urchin.runs.folder import Run
from urchin.training import ObjectiveConfig, OptimiserConfig, machine


def test_the_run_records_the_devices_choices_and_keeps_them_on_another(own_run, english_file, tiny_config, monkeypatch):
    run = Run.open(own_run)
    chosen, weights = run.config(dict)["settings"]["objective"], run.weights.read_bytes()
    assert (chosen["mode"], chosen["loss"]) == ("serial", "sampled")
    other = {"float32": "bfloat16", "bfloat16": "float32"}[chosen["products"]]
    monkeypatch.setattr("urchin.training.objectives.fastest_precision", lambda: other)
    run.weights.unlink()
    text, track = urchin.open_corpus(english_file), TRACKS["strict-small"]
    assert urchin.train_language_model(own_run, text, None, tiny_config, track=track).weights.read_bytes() == weights
    with pytest.raises(urchin.UrchinError, match="products"):
        urchin.pretrain(tiny_config.with_settings({"objective.products": other}), text, out=own_run, track=track)


def test_on_a_gpu_the_kernel_takes_each_region_that_fits_it_and_the_scan_the_others(monkeypatch):
    device = SimpleNamespace(client=SimpleNamespace(platform_version="cuda"), compute_capability="9.0")
    region = RegionConfig(neuron=LIFConfig())
    model = shapes_of(FlagshipConfig(vocab_size=9, width=4, neurons=16, last_neurons=400, region=region))
    tokens = jnp.zeros((1, 2), int)
    batch, key = Batch(tokens, tokens, tokens > 0, jnp.ones((1, 2))), jax.random.key(0)
    objective = ObjectiveConfig(mode="auto").build(np.ones(9))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda **_: [device])
    monkeypatch.setattr("urchin.dynamics.fused._agrees_with_serial", lambda region, mode: True)  # that takes a real GPU
    program = str(jax.make_jaxpr(lambda model: objective(model, batch, key).loss)(model))
    assert program.count("pallas_call") == (jax.__version_info__ < (0, 12))


def test_a_missing_tracker_is_named_before_any_work(english_file, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(SystemExit):
        main(["train", f"--data={english_file}", f"--out={tmp_path / 'run'}", "--tracker=wandb"])
    assert "pip install wandb" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_the_sampled_loss_is_refused_for_a_head_that_cannot_take_it(tiny_config, english_file, tmp_path):
    config = tiny_config.with_settings({"model.head": "factored", "objective.loss": "sampled"})
    with pytest.raises(urchin.UrchinError, match="sampled loss needs the dense head"):
        urchin.pretrain(config, urchin.open_corpus(english_file), out=tmp_path)


def test_some_rows_and_the_last_have_a_dev_loss_near_that_of_all_the_dev_text(finished_run):
    run = Run.open(finished_run)
    scored = [row["dev_loss"] for row in run.metrics() if "dev_loss" in row]
    assert 5 <= len(scored) < len(run.metrics()) / 2
    assert run.metrics()[-1]["dev_loss"] == pytest.approx(run.summary()["dev_nats_per_token"], abs=0.1)
    assert scored[-1] < scored[0]


def test_weight_decay_spares_the_vectors_of_stacked_layers():
    model = TransformerConfig(vocab_size=9, width=4, depth=2, heads=1).build(jax.random.key(0))
    ones = jax.tree.map(jnp.ones_like, eqx.filter(model, eqx.is_inexact_array))
    optimiser = OptimiserConfig(rate=1.0, weight_decay=0.5).build(1)
    change = optimiser.update(jax.tree.map(jnp.zeros_like, ones), optimiser.init(ones), ones)[0]
    for path, leaf in jax.tree.leaves_with_path(change):
        is_matrix = jax.tree_util.keystr(path).endswith(("weight", "embedding"))
        np.testing.assert_allclose(leaf, -0.5 * is_matrix)


def test_a_model_that_would_not_fit_is_refused_and_its_folder_takes_a_smaller_one(
    tmp_path, english_file, tiny_config, monkeypatch
):
    text, short = urchin.open_corpus(english_file), tiny_config.with_settings({"tokens": 256})
    monkeypatch.setattr("urchin.training.machine.free_memory", lambda: 20_000_000)
    with pytest.raises(urchin.UrchinError, match="GB of memory"):
        urchin.pretrain(short.with_settings({"model.region.neurons": 2048}), text, out=tmp_path)
    assert urchin.pretrain(short, text, out=tmp_path).config == short.model


def test_distributed_training_outside_a_cluster_is_explained():
    code = "from urchin.training import Placement; Placement.of_cluster()"
    assert "No cluster job" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def test_a_run_goes_on_from_another_and_counts_its_words(finished_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new.txt").write_text("".join(f"The tide turns at {hour} past {hour % 7}.\n" for hour in range(300)))
    command = ["train", "--data", "new.txt", "--init-from", str(finished_run), "--epochs", "1", "--out", "more"]
    main([*command, "--set", "optimiser.rate=1e-9"])
    first, second = urchin.load(finished_run), urchin.load("more")
    np.testing.assert_allclose(second.model.embedding, first.model.embedding, atol=1e-6)
    before, after = first.run.summary(), json.loads((tmp_path / "more/summary.json").read_text())
    assert after["all_words"] == before["words"] + after["words"]
    assert after["words_seen"] == 2 * before["words"] + after["words"]
    wider = urchin.PRESETS["tuned"].with_settings({"model.region.neurons": 32})
    with pytest.raises(urchin.UrchinError, match=r"region\.neurons is 16 there and 32 here"):
        urchin.pretrain(wider, urchin.open_corpus("new.txt"), init_from=first)


def test_more_epochs_of_the_same_text_add_up_against_the_track(finished_run, english_file):
    lm, track = urchin.load(finished_run), TRACKS["strict-small"]
    same, other = urchin.hold_out(urchin.open_corpus(english_file))[0], Corpus.from_texts(["other words"])
    verdicts = [account(track, text, 10, 90, lm, official=True, own_tokenizer=False)[0] for text in (same, other)]
    assert [figures["within_budget"] for figures in verdicts] == [False, True]
    assert track.milestone_steps(1_000_000, 100, 200, earlier=1_500_000) == {"chck_2M": 50, "chck_3M": 150}


def test_a_callback_keeps_the_model_of_its_step(english_file, tiny_config):
    kept, config = {}, tiny_config.with_settings({"tokens": 3 * 256})
    lm = urchin.pretrain(
        config, urchin.open_corpus(english_file), callbacks=[lambda n, row: kept.update({n: row.model})]
    )
    assert lm.run is None
    assert eqx.tree_equal(kept[3], lm.model)
    assert not eqx.tree_equal(kept[1], lm.model)


def test_the_precision_can_be_timed_while_a_step_is_traced():
    found = []
    jax.eval_shape(lambda: found.append(machine.fastest_precision.__wrapped__()))
    assert found[0] in ("float32", "bfloat16")


@pytest.mark.parametrize("preset", ["tuned", "flagship"])
def test_stdp_moves_the_lateral_weights_when_products_are_rounded(preset):
    small = {"model.vocab_size": 32, "batch_size": 2, "accumulate": 1, "length": 8, "objective.repeat_penalty": 0}
    sizes = {"model.depth": 1, "model.cells": 0, "model.feed_forward": 0} if preset == "flagship" else {}
    only_stdp = {"objective.stdp.baseline": None, "optimiser": {"rate": 1e-30}, "objective.products": "bfloat16"}
    config = urchin.PRESETS[preset].with_settings(small | sizes | only_stdp)
    start, step, _ = plan_training(config, config.model, np.ones(32, int))
    tokens, before = np.arange(16, dtype=np.int32).reshape(2, 8), jax.jit(start)()
    after, _ = jax.jit(step)(before, Batch(tokens, tokens, tokens < 0, np.ones((2, 8), np.float32)))
    assert np.abs(after.model.regions[0].weights - before.model.regions[0].weights).max() > 1e-5
