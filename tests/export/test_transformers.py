"""These run against whichever release of Transformers is installed. BabyLM pins 4.51.3."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import urchin
from tests.analysis.untrained import build, tokenizer
from urchin.inference.generation import Sampling, generate
from urchin.runs.text_model import TextModel
from urchin.runs.weights import named_arrays

pytestmark = pytest.mark.skipif(not (find_spec("torch") and find_spec("transformers")), reason="needs the hf extra")

TEXTS = ["the cat <s>\nsat", "the dog"]


def ids(text):
    return jax.numpy.array([tokenizer().separator, *tokenizer().encode(text)])


@eqx.filter_jit
def features(model, tokens):
    return model(model.rest(), tokens)[1]


def run_offline(home, *arguments):
    settings = {"HF_HOME": str(home), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    done = subprocess.run([sys.executable, *arguments], env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.fixture(scope="module")
def seen(exported, tmp_path_factory):
    out = tmp_path_factory.mktemp("transformers")
    run_offline(out, Path(__file__).with_name("use_transformers.py"), exported, out, *TEXTS)
    return dict(np.load(out / "seen.npz"), out=out)


def test_ids_offsets_and_logits_are_ours(seen):
    assert seen["ends"].tolist() == [0, *tokenizer().encode_with_ends(TEXTS)[0][1]]
    for row, tokens in enumerate(map(ids, TEXTS)):
        np.testing.assert_array_equal(seen["ids"][row, : len(tokens)], tokens)
        np.testing.assert_allclose(
            seen["logits"][row, : len(tokens)], build().head(features(build(), tokens)), atol=1e-6
        )


def test_left_padding_changes_nothing(seen):
    for row, tokens in enumerate(map(ids, TEXTS)):
        np.testing.assert_allclose(seen["left features"][row], features(build(), tokens)[-1], atol=1e-5)
    np.testing.assert_allclose(seen["left classes"], seen["right classes"], atol=1e-6)
    assert not seen["body has logits"]


def test_generate_gives_our_greedy_tokens(seen):
    for row, text in enumerate(TEXTS):
        ours = next(generate(build(), ids(text).tolist(), 4, jax.random.key(0), Sampling(temperature=0.0)))
        np.testing.assert_array_equal(seen["generated"][row], ours)


def test_gradients_are_ours(seen):
    tokens = ids(TEXTS[0])

    def loss(model):
        return -model.head.log_probability(features(model, tokens)[:-1], tokens[1:]).mean()

    value, gradient = eqx.filter_jit(eqx.filter_value_and_grad(loss))(build())
    assert seen["loss"] == pytest.approx(float(value))
    for name, ours in named_arrays(gradient).items():
        assert np.any(ours)
        np.testing.assert_allclose(seen[f"gradient {name}"], ours, rtol=1e-3, atol=1e-7)


def test_a_classifier_learns_through_the_bridge_and_can_be_saved(seen):
    assert (np.diff(seen["losses"]) < 0).all() and seen["embedding moved"]
    np.testing.assert_array_equal(seen["reloaded classes"], seen["trained classes"])


def test_a_revision_of_a_local_folder_is_that_checkpoint(seen):
    np.testing.assert_array_equal(seen["early embedding"], build(seed=2).embedding)


def test_what_transformers_saves_opens_here_again(seen):
    loaded = urchin.load(seen["out"] / "saved")
    assert eqx.tree_equal(loaded.model, build())
    assert loaded.tokenizer.encode_batch(TEXTS) == tokenizer().encode_batch(TEXTS)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("lm_eval"), reason="needs lm-eval")
def test_the_evaluation_harness_gets_our_log_probabilities(exported, tmp_path):
    choices = ["cat sat", "sat 我们"]
    (tmp_path / "items.jsonl").write_text(json.dumps({"choices": choices}))
    task = {
        "task": "local",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "items.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "the",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
        "metric_list": [{"metric": "acc"}],
    }
    (tmp_path / "local.yaml").write_text(json.dumps(task))
    model = ["--model", "hf", "--model_args", f"pretrained={exported},trust_remote_code=True", "--device", "cpu"]
    output = ["--log_samples", "--output_path", tmp_path / "out"]
    run_offline(tmp_path, "-m", "lm_eval", "--tasks", tmp_path / "local.yaml", *model, *output)
    (samples,) = tmp_path.glob("out/*/samples_*")
    theirs = [float(response[0]) for response in json.loads(samples.read_text())["filtered_resps"]]
    ours = [-TextModel(build(), tokenizer()).surprisal(f"the {text}").bits[1:].sum() * np.log(2) for text in choices]
    np.testing.assert_allclose(theirs, ours, rtol=1e-5)
