import json
import random
import shutil

import jax
import numpy as np
import pytest

from urchin.data.corpus import Corpus
from urchin.data.tokenizer_training import train_tokenizer
from urchin.dynamics import RegionConfig
from urchin.experiments.presets import TrainConfig
from urchin.models import UrchinConfig
from urchin.runs import language
from urchin.runs.folder import Run
from urchin.runs.weights import save_weights

WORDS = ["the", "cat", "dog", "sees", "runs", "old", "green", "house", "de", "kat", "hond", "猫", "狗"]


def sentences(count, seed=0):
    """Model-written items: a few random words, and a last word that decides the label."""
    rng = random.Random(seed)
    return [(" ".join([*rng.choices(WORDS, k=rng.randint(1, 4)), ("no", "yes")[n % 2]]), n % 2) for n in range(count)]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def untrained_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("untrained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("URCHIN_CACHE", str(folder / "cache"))
        tokenizer = train_tokenizer(Corpus.from_texts(["\n".join(text for text, _ in sentences(300))]), 340)
    config = UrchinConfig(vocab_size=tokenizer.vocab_size, region=RegionConfig(neurons=16))
    with Run.claim(folder / "run", language.KIND, TrainConfig(model=config)) as run:
        language.describe(run, config, tokenizer, np.ones(tokenizer.vocab_size, np.int64))
        save_weights(run.weights, jax.jit(config.build)(jax.random.key(0)))
    return run.path


@pytest.fixture(scope="session")
def pretrained(untrained_run):
    return language.load_text_model(untrained_run)


@pytest.fixture
def run(untrained_run, tmp_path):
    return shutil.copytree(untrained_run, tmp_path / "run")
