import os
import signal

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import optax
import pytest

import urchin
from urchin.data.batches import batches
from urchin.data.cache import tokenize
from urchin.data.corpus import Corpus
from urchin.data.tracks import Track
from urchin.errors import DivergedError
from urchin.experiments.language import STRETCH
from urchin.models import FlagshipConfig, count
from urchin.runs.checkpoints import load_checkpoint
from urchin.runs.folder import Run
from urchin.training import OptimiserConfig, TrainState, fit, loop, make_step


class Job(msgspec.Struct):
    pass


def fit_line(path, data, **options):
    """Fit one number to the batches' mean."""
    optimiser = optax.sgd(0.1)
    step = make_step(lambda model, batch, key: (jnp.square(model["x"] - batch).mean(), {}), optimiser)
    with Run.claim(path, "test", Job()) as run:
        return fit(
            run, lambda: TrainState.new({"x": jnp.zeros(1)}, optimiser, jax.random.key(0)), step, data, 20, **options
        )


def test_training_learns_and_reports_exact_losses(finished_run):
    run = Run.open(finished_run)
    rows, summary = run.metrics(), run.summary()
    assert rows[-1]["step"] == summary["steps"]
    assert np.mean([row["loss"] for row in rows[-5:]]) < rows[0]["loss"] - 1
    assert summary["dev_nats_per_token"] < rows[0]["loss"] - 0.5
    assert summary["within_budget"]
    assert "official corpus" in summary["notes"][0]


def test_the_logged_loss_is_exact_though_the_sampled_one_trained(finished_run, english_file, tiny_config):
    trained, run = urchin.load(finished_run), Run.open(finished_run)
    stream, row = tokenize(urchin.open_corpus(english_file).split_dev()[0], trained.tokenizer), run.metrics()[-1]
    batch, model = batches(stream, 8, 32, tiny_config.seed, stretch=STRETCH // 32)[row["step"]], trained.model
    like = jax.eval_shape(jax.vmap(lambda _: model.rest()), batch.tokens)
    states = load_checkpoint(run.checkpoint(run.resumable()[-1]), like, "carry.")
    features = jax.vmap(lambda state, *row: model(state, row[0], None, row[1])[1])(states, batch.tokens, batch.reset)
    losses = optax.softmax_cross_entropy_with_integer_labels(model.head(features), batch.targets)
    assert row["loss"] == pytest.approx(np.average(losses, weights=batch.weight), rel=1e-5)


def test_an_interrupted_run_ends_bit_for_bit_where_an_unbroken_one_does(
    tmp_path, english_file, tiny_config, finished_run
):
    text = urchin.open_corpus(english_file)
    signals = [signal.SIGTERM, signal.SIGINT]

    def interrupt(step, row):
        if signals and step > 100 - 40 * len(signals):
            os.kill(os.getpid(), signals.pop())

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt, match="Saved at step"):
            urchin.train_language_model(tmp_path, text, None, tiny_config, callbacks=[interrupt])
    with pytest.raises(urchin.UrchinError, match="no final weights"):
        urchin.load(tmp_path)
    resumed, unbroken = urchin.train_language_model(tmp_path, text, None, tiny_config), Run.open(finished_run)
    assert resumed.weights.read_bytes() == unbroken.weights.read_bytes()
    losses = [(row["step"], row["loss"]) for row in resumed.metrics()]
    assert losses == sorted(set(losses))
    assert {(row["step"], row["loss"]) for row in unbroken.metrics()} <= set(losses)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    data = [np.full(2, np.nan if i == 11 else 1, np.float32) for i in range(20)]
    with pytest.raises(DivergedError, match="is kept"):
        fit_line(tmp_path, data, save_every=0.0)
    run = Run.open(tmp_path)
    step = int(run.resumable()[-1].removeprefix("step_"))
    kept = load_checkpoint(run.checkpoint(f"step_{step}"), {"x": jnp.zeros(1)}, "model.")
    assert kept["x"][0] == pytest.approx(1 - 0.8**step)
    assert not run.weights.exists()


def test_milestones_hold_the_weights_of_their_very_step(tmp_path):
    fit_line(tmp_path, np.ones((20, 2), np.float32), milestones={"chck_1M": 3, "chck_2M": 7}, log_every=20)
    for name, step in (("chck_1M", 3), ("chck_2M", 7)):
        kept = load_checkpoint(Run.open(tmp_path).checkpoint(name), {"x": jnp.zeros(1)})
        assert kept["x"][0] == pytest.approx(1 - 0.8**step)


def test_a_full_disk_is_named_and_the_run_resumes(tmp_path, monkeypatch):
    def full(*_):
        raise ValueError(
            f"RESOURCE_EXHAUSTED: Failed writing: {'/a' * 99}: No space left on device [os_error_code='28']"
        )

    data = np.ones((20, 2), np.float32)
    with monkeypatch.context() as patch:
        patch.setattr("urchin.runs.checkpoints.orbax.save", full)
        with pytest.raises(urchin.UrchinError, match="No space left"):
            fit_line(tmp_path, data)
    assert fit_line(tmp_path, data).model["x"][0] == pytest.approx(1 - 0.8**20)


def test_a_truncated_checkpoint_is_named_and_the_one_before_it_serves(tmp_path, monkeypatch):
    save, data = loop._save, np.ones((20, 2), np.float32)
    monkeypatch.setattr(loop, "_save", lambda *args: 0 * save(*args))
    fit_line(tmp_path, data, log_every=10, save_every=0.0)
    latest = tmp_path / "checkpoints" / "step_20"
    for file in latest.rglob("d/*"):
        file.write_bytes(file.read_bytes()[:10])
    with pytest.raises(urchin.UrchinError, match="step_20 is damaged"):
        fit_line(tmp_path, data)
    latest.rename(tmp_path / "aside")
    assert fit_line(tmp_path, data).model["x"][0] == pytest.approx(1 - 0.8**20)


def test_accumulating_gives_the_gradient_of_the_whole_batch():
    optimiser, batch = optax.sgd(1.0), jnp.arange(12.0)
    state = TrainState.new({"x": jnp.ones(())}, optimiser, jax.random.key(0))
    after, metrics = make_step(lambda model, rows, key: ((model["x"] * rows**2).mean(), {}), optimiser, 3)(state, batch)
    assert metrics["objective"] == pytest.approx((batch**2).mean())
    assert after.model["x"] == pytest.approx(1 - (batch**2).mean())


def test_the_rate_climbs_then_follows_a_half_cosine():
    optimiser, x = OptimiserConfig(rate=2.0, warmup=0.1, final=0.1, weight_decay=0.0).build(20), jnp.zeros(1)

    def step(state, _):
        update, state = optimiser.update(x + 1, state, x)
        return state, -update[0]

    rates = jax.lax.scan(step, optimiser.init(x), length=21)[1]
    np.testing.assert_allclose(rates[np.array([0, 1, 2, 11, 20])], [1, 2, 2, 1.1, 0.2], rtol=1e-4)


def test_a_corpus_slightly_over_budget_is_trimmed_and_one_far_over_is_reported(tmp_path, tiny_config):
    text, dev = Corpus.from_texts(["one two\n" * 51]), Corpus.from_texts(["two one\n"])  # smaller than a batch, too
    trimmed = urchin.train_language_model(tmp_path / "a", text, dev, tiny_config, track=Track("t", 100, {})).summary()
    assert (trimmed["words"], trimmed["within_budget"]) == (100, True)
    over = urchin.train_language_model(tmp_path / "b", text, dev, tiny_config, track=Track("t", 50, {})).summary()
    assert (over["words"], over["within_budget"]) == (102, False)
    assert "allows 50" in over["notes"][0]


def test_a_dev_file_inside_the_training_folder_is_not_trained_on(tmp_path, tiny_config):
    (tmp_path / "text").mkdir()
    (tmp_path / "text/a.txt").write_text("one two\n" * 50)
    (tmp_path / "text/b.txt").write_text("two one two\n")
    text, dev = urchin.open_corpus(tmp_path / "text"), urchin.open_corpus(tmp_path / "text/b.txt")
    summary = urchin.train_language_model(tmp_path / "run", text, dev, tiny_config).summary()
    assert summary["words"] == 100
    assert summary["notes"][0].startswith("3 words")


def test_muon_orthogonalises_the_cores_matrices_and_leaves_the_rest_to_adam():
    model = FlagshipConfig(vocab_size=20, width=8, depth=1, neurons=8).build(jax.random.key(0))
    parameters, rng = eqx.filter(model, eqx.is_inexact_array), np.random.default_rng(0)
    gradient = jax.tree.map(lambda x: jnp.asarray(rng.normal(size=x.shape), x.dtype), parameters)
    optimiser = OptimiserConfig(rate=1.0, muon=2.0, weight_decay=0.0).build(1)
    update = jax.jit(optimiser.update)(gradient, optimiser.init(parameters), parameters)[0]
    np.testing.assert_allclose(update.head.weight, -np.sign(gradient.head.weight), atol=1e-2)
    for matrix in (update.stages[0].inward.weight, update.stages[0].region.synapse.strength):
        # Five Newton-Schulz steps bring singular values only near one.
        np.testing.assert_allclose(np.linalg.svd(matrix)[1], 2, rtol=0.35)


def test_the_flagship_is_no_larger_than_allowed():
    assert count(urchin.PRESETS["flagship"].model).total <= 4_300_000


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_the_presets_have_the_published_size(preset):
    assert count(urchin.PRESETS[preset].model).total == 4_227_584


def test_the_lateral_factor_scales_the_synapses_steps_alone():
    model = FlagshipConfig(vocab_size=20, width=8, depth=1, neurons=8).build(jax.random.key(0))
    parameters = eqx.filter(model, eqx.is_inexact_array)
    optimiser = OptimiserConfig(rate=1.0, weight_decay=0.0, lateral=0.25).build(1)
    ones = jax.tree.map(jnp.ones_like, parameters)
    (stage,) = jax.jit(optimiser.update)(ones, optimiser.init(parameters), parameters)[0].stages
    np.testing.assert_allclose(stage.region.synapse.strength, -0.25, rtol=1e-3)
    np.testing.assert_allclose(stage.inward.weight, -1, rtol=1e-3)
