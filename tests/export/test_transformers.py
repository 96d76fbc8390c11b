"""These run against whichever release of Transformers is installed. BabyLM pins 4.51.3."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import urchin
from tests.analysis.untrained import TEXT, build, tokenizer
from tests.export.outside import ResonatorsConfig
from urchin.export.huggingface import export_huggingface
from urchin.inference.generation import Sampling, generate
from urchin.models import EventsConfig
from urchin.models.word_classes import Usage, fit_to_text
from urchin.runs.exported import to_real
from urchin.runs.text_model import TextModel
from urchin.runs.weights import named_arrays

pytestmark = pytest.mark.skipif(not (find_spec("torch") and find_spec("transformers")), reason="needs the hf extra")

TEXTS = ["the cat <s>\nsat on the mat and the dog ran to the park and sat there and then sat", "the dog"]
DIFFERENTIATE = """
import json, sys, numpy, torch, transformers
tokens = torch.tensor([json.loads(sys.argv[1])])
for folder in sys.argv[2:]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, trust_remote_code=True)
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    numpy.savez(f"{folder}/seen.npz", loss=loss.item(), **{name: own.grad for name, own in model.named_parameters()})
"""


def ids(text):
    return jax.numpy.array([tokenizer().separator, *tokenizer().encode(text)])


@eqx.filter_jit
def features(model, tokens):
    return model(model.rest(), tokens)[1]


@eqx.filter_jit
@eqx.filter_value_and_grad
def loss_and_gradient(model, tokens):
    return -model.head.log_probability(features(model, tokens)[:-1], tokens[1:]).mean()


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


def nats(text):
    return TextModel(build(), tokenizer()).surprisal(text).bits * np.log(2)


def test_a_tools_own_start_and_end_tokens_cost_what_ours_do(seen):
    np.testing.assert_allclose(seen["tool's start"], [0, *nats(TEXTS[0])], rtol=1e-5)
    np.testing.assert_allclose(seen["only tool's start"], nats(TEXTS[0]), rtol=1e-5)
    np.testing.assert_allclose(seen["spelled ends"], [0, *nats(TEXTS[0] + "\n")], rtol=1e-5)
    np.testing.assert_allclose(seen["empty line"], nats("\n" + TEXTS[0]), rtol=1e-5)


def test_a_word_with_its_space_has_the_tokens_that_it_has_in_a_sentence(seen):
    assert [*tokenizer().encode("the"), *seen["word alone"]] == tokenizer().encode("the dog")


def test_the_collator_masks_only_padding(seen):
    for labels, text in zip(seen["labels"], TEXTS, strict=True):
        np.testing.assert_array_equal(labels[labels != -100], ids(text))


def test_hidden_states_are_the_embeddings_and_the_features(seen):
    tokens = ids(TEXTS[0])
    np.testing.assert_array_equal(seen["embedded"][0], build().embedding[tokens])
    np.testing.assert_allclose(
        seen["hidden"][0], np.hstack([seen["embedded"][0], features(build(), tokens)]), atol=1e-5
    )


def test_generation_goes_on_past_line_ends_and_keeps_them(seen):
    assert bytes(seen["written"].tolist()).decode() == TEXTS[1] + "\n\n\n"


def spike_driven():
    """It has a primitive of our own, integer state, learned classes, and 8-bit weights."""
    config, text = EventsConfig(vocab_size=300, width=16, depth=1, routes=3, frequent=4), np.asarray(ids(TEXT))
    model = fit_to_text(build(config), Usage(text, np.bincount(text, minlength=300)))
    return urchin.quantise(TextModel(model, tokenizer(), config))


def test_other_architectures_and_an_export_of_the_first_release_give_our_loss_and_gradients(tmp_path):
    config, tokens = ResonatorsConfig(vocab_size=300), ids(TEXTS[0])
    models = {"mine": TextModel(build(config), tokenizer(), config), "events": spike_driven()}
    for name, lm in models.items():
        export_huggingface(lm, tmp_path / name)
    shutil.unpack_archive(Path(__file__).with_name("stored-0.1.0.zip"), tmp_path)
    models |= {name: urchin.load(tmp_path / name) for name in ("urchin-export", "flagship-export")}
    run_offline(tmp_path, "-c", DIFFERENTIATE, json.dumps(tokens.tolist()), *(tmp_path / name for name in models))
    for name, lm in models.items():
        theirs, (value, gradient) = np.load(tmp_path / name / "seen.npz"), loss_and_gradient(lm.model, tokens)
        assert theirs["loss"] == pytest.approx(float(value), rel=1e-5)
        for weight, ours in named_arrays(to_real(jax.tree.map(np.conj, gradient))).items():
            np.testing.assert_allclose(theirs[weight], ours, rtol=1e-3, atol=1e-6)


def test_gradients_are_ours(seen):
    value, gradient = loss_and_gradient(build(), ids(TEXTS[0]))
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


@pytest.mark.slow
@pytest.mark.skipif(not (find_spec("lm_eval") and find_spec("minicons")), reason="needs lm-eval and minicons")
def test_minicons_and_rolling_likelihoods_are_ours(exported, tmp_path):
    text = "the dog ran to the park"
    run_offline(tmp_path, Path(__file__).with_name("use_other_tools.py"), exported, tmp_path / "seen.json", text)
    theirs, ours = json.loads((tmp_path / "seen.json").read_text()), -nats(text)
    ends = np.cumsum([len(tokenizer().encode(word)) for word in text.split()])
    words = [part.sum() for part in np.split(ours, ends[:-1])]
    np.testing.assert_allclose(theirs["words"], words, rtol=1e-5)
    np.testing.assert_allclose([theirs["last word"], theirs["rolling"]], [words[-1], ours.sum()], rtol=1e-5)
    np.testing.assert_allclose(theirs["vector"], features(build(), ids(text))[ends[-2] + 1 :].mean(0), atol=1e-5)
