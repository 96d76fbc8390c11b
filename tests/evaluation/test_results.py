import json

import pandas as pd
import pytest

from tests.evaluation.conftest import read_task
from urchin.babylm import STRICT, stored_results
from urchin.errors import UrchinError
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.experiments.evaluation import evaluate_run
from urchin.runs.loading import load
from urchin.runs.weights import save_weights


def published(name):
    return {task: TaskScore(value, {}) for task, value in STRICT.baselines[name].items()}


@pytest.mark.parametrize(
    ("name", "nlp", "overall"),
    [("GPT-2 10M", 48.99, 37.38), ("best 10M", 53.15, 42.25), ("GPT-2 100M", 53.03, 40.73), ("best 100M", 57.91, 45.8)],
)
def test_averages_are_the_leaderboards(name, nlp, overall):
    scores = STRICT.with_averages(published(name))
    assert (scores["nlp_average"].score, scores["overall_average"].score) == pytest.approx((nlp, overall), abs=0.005)


@pytest.mark.parametrize("ewok", [TaskScore.absent("no data"), TaskScore(50.0, {}, partial=True)])
def test_no_average_is_shown_over_a_missing_or_partial_task(ewok, lm):
    scores = published("GPT-2 10M") | {"ewok": ewok}
    results = STRICT.results({name: ScoredItems(score) for name, score in scores.items()}, lm)
    shown = {row[0]: row[1] for row in results.rows()}
    assert (shown["NLP average"], shown["Overall average"]) == ("missing", "missing")
    assert shown["Human-like average"] == "-3.26"
    assert results.scores["nlp_average"].missing == "it lacks a whole score for EWoK"
    assert "Overall average would be 31.75." in results.notes()[-1]


def test_eval_scores_what_has_data_and_says_where_to_get_the_rest(urchin, run, data):
    scores = json.loads(urchin("eval", run, "--data", data, "--json").out)
    assert scores["blimp"]["groups"].keys() == {"uid0", "uid1"}
    assert scores["entity_tracking_filtered"]["groups"].keys() == {"regular_0_ops", "regular_2_ops"}
    assert scores["comps"]["groups"].keys() == {"wugs_dist_before"}
    assert "--download" in scores["global_piqa_nonparallel"]["missing"]
    assert scores["global_piqa_nonparallel"]["score"] is scores["glue"]["score"] is scores["aoa"]["score"] is None
    items = pd.read_csv(run / "evaluation/blimp.csv")
    right = items["log_probability_0"] > items["log_probability_1"]
    assert scores["blimp"]["score"] == pytest.approx(100 * right.groupby(items["group"]).mean().mean())
    assert stored_results(load(run)).scores["blimp"].score == scores["blimp"]["score"]


def test_a_stored_score_is_reused_only_for_the_same_weights_data_and_mode(urchin, run, data, with_logits):
    def scores_afresh(*options):
        return "Scoring" in urchin("eval", run, "--data", data, "--tasks", "blimp", *options).err

    assert [scores_afresh(), scores_afresh()] == [True, False]
    assert [scores_afresh("--checkpoint", "chck_1M"), scores_afresh("--fast"), scores_afresh()] == [True, True, False]
    file = data / "full_eval/blimp_filtered/file.jsonl"
    file.write_text(file.read_text().replace("cat", "dog"))
    assert scores_afresh()
    (run / "evaluation/blimp.json").write_text('{"weigh')
    assert scores_afresh()
    save_weights(run / "model.safetensors", with_logits(0))
    assert stored_results(load(run)).scores == {}
    assert scores_afresh()


def test_the_submission_has_the_official_form_and_different_checkpoints(run, data):
    results = evaluate_run(run, data)
    assert results.submission == run / "evaluation/all_full_preds_and_fast_scores_causal.json"
    file = json.loads(results.submission.read_text())
    assert file["global_piqa_nonparallel"] is file["glue"] is None
    assert "boolq" in results.scores["glue"].missing

    items = read_task(data, "blimp").items[15:]
    predictions = file["blimp"]["uid1"]["predictions"]
    assert [entry["id"] for entry in predictions] == [f"uid1_{n}" for n in range(5)]
    right = [entry["pred"] == item.candidates[0].text for entry, item in zip(predictions, items, strict=True)]
    assert 20 * sum(right) == results.scores["blimp"].groups["uid1"]
    assert file["ewok"]["pets"]["predictions"][0]["pred"] in ("a cat. cats sleep.", "a dog. cats sleep.")
    assert file["entity_tracking_filtered"]["regular_2_ops"]["predictions"][0]["pred"] in ("the dog.", "the cat.")
    first, second = file["reading"]["reading"]["predictions"][:2]
    assert (first["id"], first["prev_pred"], second["prev_pred"]) == (0, None, first["pred"])

    assert file["aoa"] == {"aoa": 0}
    rows = pd.DataFrame(file["aoa_surprisals"]["results"])
    assert list(rows) == ["step", "word_count", "target_word", "context_id", "context", "surprisal"]
    assert rows["word_count"].unique().tolist() == [10**6, 2 * 10**6, 10**7]
    assert rows.groupby("step")["surprisal"].mean().nunique() == 3
    fast = file["fast_eval_results"]
    assert (fast["ewok"], "comps" in fast) == ([None] * 3, False)
    assert "lacks fast scores for blimp_supplement, ewok," in results.table()
    assert [0 <= entry["small"] <= 1 for entry in fast["blimp"]] == [True] * 3
    assert len({(entry["spr"], entry["rt"]) for entry in fast["reading"]}) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--tasks", "blimpp"], "no task 'blimpp'. Choose among blimp,"),
        (["--data", "."], "holds no full_eval/"),
        (["--checkpoint", "chck_3M"], "chck_1M, chck_2M, chck_10M"),
    ],
)
def test_a_mistaken_option_ends_in_its_remedy(urchin, run, data, capsys, options, message):
    with pytest.raises(SystemExit, match="1"):
        urchin("eval", run, "--data", data, *options)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("task", "file", "old", "new", "message"),
    [
        ("global_piqa_parallel", "global_piqa_parallel/eng_latn", '"label": 2', '"label": 4', "line 1: `label`"),
        ("entity_tracking_filtered", "entity_tracking/regular", '["the dog.", "the cat."]', "3", "line 3: `options`"),
        ("comps", "comps/comps_wugs_dist-before", "sleeps.", "", "line 1: `property_phrase` is empty"),
    ],
)
def test_a_damaged_item_is_named(data, task, file, old, new, message):
    path = data / f"full_eval/{file}.jsonl"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UrchinError, match=message):
        read_task(data, task)
