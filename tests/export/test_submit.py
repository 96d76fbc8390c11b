import json
import shutil

import pytest

from tests.analysis.untrained import build, make_run
from urchin.babylm.submission import entry_problems
from urchin.errors import UrchinError
from urchin.experiments.submit import gather_entry
from urchin.runs.loading import load
from urchin.runs.weights import save_weights


@pytest.fixture
def data(tmp_path):
    for folder in ("full_eval/blimp_filtered", "fast_eval/blimp_fast"):
        (tmp_path / "data" / folder).mkdir(parents=True)
        (tmp_path / "data" / folder / "one.jsonl").write_text('{"sentence_good": "the cat", "sentence_bad": "cat the"}')
    return tmp_path / "data"


def test_an_entry_lists_what_it_lacks(tmp_path, data):
    run = make_run(tmp_path / "run", checkpoints=["chck_1M"], track="strict-small", words=11_000_000, epochs=1)
    shutil.copytree(run.checkpoint("chck_1M"), run.checkpoint("chck_2M"))
    entry = gather_entry(load(run.path), data, tmp_path / "entry", finetune=False)

    problems = "\n".join(entry_problems(load(run.path), entry))
    for expected in (
        "11,000,000 words",
        "has no chck_3M, chck_4M",
        "chck_1M and chck_2M have the same weights",
        "blimp was not scored on the whole official data",
        "ewok is missing",
        "boolq is missing",
        "fast scores for blimp, blimp_supplement, ewok",
    ):
        assert expected in problems
    assert entry.files == (tmp_path / "entry/all_full_preds_and_fast_scores_causal.json",)
    fast = json.loads(entry.files[0].read_text())["fast_eval_results"]["blimp"]
    assert [scores is not None for scores in fast] == [True] * 2 + [False] * 17


def test_a_multilingual_run_gets_that_tracks_two_files(tmp_path, data):
    run = make_run(tmp_path / "run", track="multilingual", words=100, epochs=1)
    entry = gather_entry(load(run.path), data, tmp_path / "entry")
    assert [file.name for file in entry.files if file.is_file()] == ["run_submission.json", "run_predictions.json"]
    assert any(problem.startswith("zhoblimp is missing") for problem in entry_problems(load(run.path), entry))


def test_a_folder_with_anything_but_this_runs_entry_is_refused(tmp_path, data):
    run = make_run(tmp_path / "run")
    with pytest.raises(UrchinError, match="already holds something"):
        gather_entry(load(run.path), data, data, finetune=False)
    entry = gather_entry(load(run.path), data, tmp_path / "entry", finetune=False)
    assert "no track" in next(entry_problems(load(run.path), entry))
    save_weights(run.weights, build(seed=1))
    with pytest.raises(UrchinError, match="not a whole export"):
        gather_entry(load(run.path), data, tmp_path / "entry", finetune=False)
