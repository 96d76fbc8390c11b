"""A tiny untrained run, and a few model-written items in each official format."""

import json
import random
import shutil

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest

from urchin.babylm import FAST, STRICT
from urchin.cli import main
from urchin.data.corpus import Corpus
from urchin.data.tokenizer_training import train_tokenizer
from urchin.dynamics import RegionConfig
from urchin.models import DenseHead, UrchinConfig
from urchin.runs import language
from urchin.runs.checkpoints import save_checkpoint
from urchin.runs.folder import Run
from urchin.runs.text_model import TextModel
from urchin.runs.weights import save_weights

WORDS = ["the", "a", "cat", "cats", "dog", "dogs", "sleep", "sleeps", "ball", "box", "holds", "near", "catalogue"]


def sentence(seed, length=5):
    return " ".join(random.Random(seed).choices(WORDS, k=length))


def read_task(data, name, fast=False):
    return (FAST if fast else STRICT)[name].read(data)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("URCHIN_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def tokenizer(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("URCHIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        return train_tokenizer(Corpus.from_texts(["\n".join(sentence(seed) + "." for seed in range(200))]), 400)


@pytest.fixture(scope="session")
def config(tokenizer):
    return UrchinConfig(vocab_size=tokenizer.vocab_size, region=RegionConfig(neurons=8))


@pytest.fixture(scope="session")
def model(config):
    """Its head is scaled up, so that the context matters."""
    built = eqx.filter_jit(config.build)(jax.random.key(0))
    return eqx.tree_at(lambda m: m.head.weight, built, built.head.weight * 20)


@pytest.fixture(scope="session")
def lm(model, tokenizer):
    """A model that was never saved."""
    return TextModel(model, tokenizer)


@pytest.fixture(scope="session")
def with_logits(model):
    """Makes a model that gives the same logits whatever it reads."""

    def make(logits):
        head = DenseHead(*jax.device_put([np.zeros_like(model.head.weight), np.full_like(model.head.bias, logits)]))
        return eqx.tree_at(lambda m: m.head, model, head)

    return make


@pytest.fixture(scope="session")
def pristine_run(tmp_path_factory, config, tokenizer, model):
    with Run.claim(tmp_path_factory.mktemp("run"), language.KIND, config) as run:
        language.describe(run, config, tokenizer, np.arange(tokenizer.vocab_size))
        save_weights(run.weights, model)
        for millions, scale in [(1, 0.1), (2, 0.5), (10, 1.0)]:
            earlier = eqx.tree_at(lambda m: m.head.weight, model, model.head.weight * scale)
            save_checkpoint(run.checkpoint(f"chck_{millions}M"), earlier)
    return run.path


@pytest.fixture
def run(pristine_run, tmp_path):
    return shutil.copytree(pristine_run, tmp_path / "my run é")


@pytest.fixture
def urchin(capsys):
    """Runs a command, and returns what it printed."""

    def command(*arguments):
        main([str(argument) for argument in arguments])
        return capsys.readouterr()

    return command


@pytest.fixture(scope="session")
def reading_table():
    rows = []
    for seed in range(30):
        words = (sentence(seed) + ".").split()
        rows += [
            {"item": " ".join(words[:n]), "word": words[n], "sentence": " ".join(words), "context_length": n}
            | {"prev_item": " ".join(words[: n - 1]), "prev_word": words[n - 1], "prev_length": len(words[n - 1])}
            | {"length": len(words[n])}
            for n in range(1, len(words))
        ]
    noisy = ["Subtlex_log10", "RTfirstfix", "RTfirstpass", "RTgopast", "RTrightbound", "self_paced_reading_time"]
    noise = np.random.default_rng(0).normal(size=(len(noisy), len(rows)))
    return pd.DataFrame(rows).assign(**dict(zip(noisy, noise, strict=True)))


@pytest.fixture
def data(tmp_path, reading_table):
    """Every task but the non-parallel GlobalPIQA and (Super)GLUE."""
    pairs = [{"sentence_good": sentence(seed), "sentence_bad": sentence(-seed - 99)} for seed in range(20)]
    boxes = [
        {"input_prefix": "the box holds ", "options": ["a cat.", "a dog.", "a ball."], "numops": 0},
        {"input_prefix": "the box holds ", "options": ["a cat.", "nothing."], "numops": 0},
        {"input_prefix": "a box holds ", "options": ["the dog.", "the cat."], "numops": 2},
    ]
    solutions = {f"solution{n}": sentence(n, n + 1) for n in range(4)}
    tasks = {
        "blimp_filtered/file": [pair | {"UID": f"uid{n // 15}"} for n, pair in enumerate(pairs)],
        "supplement_filtered/turns": [{"sentence_good": "a cat\nthe dog", "sentence_bad": "a cat\nthe the"}],
        "ewok_filtered/any": [{"Domain": "pets", "Context1": "a cat.", "Context2": "a dog.", "Target1": "cats sleep."}],
        "entity_tracking/regular": boxes,
        "comps/comps_wugs_dist-before": [
            {"prefix_acceptable": "a cat", "prefix_unacceptable": "a box", "property_phrase": "sleeps."}
        ],
        "global_piqa_parallel/eng_latn": [{"example_id": "p0", "prompt": "the cat", "label": 2} | solutions],
    }
    files = {f"full_eval/{name}.jsonl": "\n".join(map(json.dumps, rows)) for name, rows in tasks.items()}
    files["fast_eval/blimp_fast/small.jsonl"] = "\n".join(map(json.dumps, pairs[:10]))
    files["full_eval/reading/reading_data.csv"] = files["fast_eval/reading/reading_data.csv"] = reading_table.to_csv()
    contexts = {word: [{"context": sentence(n, 3) + " "} for n in range(2)] for word in ("cat", "a", "dog", "ball")}
    files["full_eval/aoa/cdi_childes.json"] = json.dumps(contexts | {"box": []})
    shares = {month: 1 / (1 + np.exp((np.array([20, 25]) - month) / 2)) for month in range(16, 31)}
    files["full_eval/aoa/cdi_human.csv"] = pd.DataFrame({"word": ["cat", "dog"]} | shares).to_csv()
    for name, text in files.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_text(text)
    return tmp_path / "data"
