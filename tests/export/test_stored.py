"""What release 0.1.0 wrote, for two tiny models, and the numbers that it gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import urchin
from urchin.evaluation.finetuning import store
from urchin.evaluation.finetuning.tasks import Example, Protocol, Task

MODELS = ["urchin", "flagship"]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).with_name("stored-0.1.0.zip"), folder)
    return folder, json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("name", MODELS)
def test_an_export_opens_with_the_same_scores(stored, name):
    folder, expected = stored
    lm = urchin.load(folder / f"{name}-export")
    np.testing.assert_allclose(lm.surprisal("the cat ran").bits, expected[name]["bits"], rtol=1e-5)
    assert list(lm.checkpoints) == ["chck_1M"] * (name == "urchin")
    for checkpoint, load in lm.checkpoints.items():
        np.testing.assert_allclose(load().surprisal("the cat ran").bits, expected[name][checkpoint], rtol=1e-5)


def test_a_stored_evaluation_is_shown_with_its_score(stored):
    folder, expected = stored
    assert urchin.babylm.stored_results(urchin.load(folder / "urchin-run")).scores["blimp"].score == expected["blimp"]


@pytest.mark.parametrize("name", MODELS)
def test_a_fine_tuned_task_opens_with_the_same_scores_and_is_not_done_again(stored, name, monkeypatch):
    folder, expected = stored
    lm = urchin.load(folder / f"{name}-run")
    logits = store.load_finetuned(lm, "verbs").logits([["the cat ran"]])
    np.testing.assert_allclose(logits, expected[name]["logits"], atol=1e-5)
    monkeypatch.setattr(store, "finetune", None)
    rows = [
        Example((f"the {noun} {verb}",), (verb,)) for noun in ("cat", "dog", "mat", "park") for verb in ("sat", "ran")
    ]
    task = Task("verbs", rows, rows[:4], Protocol(batch_size=4, epochs=2), official=True)
    assert store.finetune_once(lm, task).score == expected[name]["score"]
