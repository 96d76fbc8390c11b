import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import equinox as eqx
import pandas as pd
import pytest

from tests.evaluation.conftest import read_task
from urchin.babylm import FAST, STRICT, stored_results
from urchin.data.tracks import TRACKS
from urchin.errors import UrchinError
from urchin.evaluation.cache import ResultCache
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.evaluation.suite import evaluate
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
    assert (file["global_piqa_nonparallel"], file["glue"]) == (None, {})
    assert "boolq" in results.scores["glue"].missing

    items = read_task(data, "blimp").items[15:]
    predictions = file["blimp"]["uid1"]["predictions"]
    assert [entry["id"] for entry in predictions] == [f"uid1_{n}" for n in range(5)]
    right = [entry["pred"] == item.candidates[0].text for entry, item in zip(predictions, items, strict=True)]
    assert 20 * sum(right) == results.scores["blimp"].groups["uid1"]
    assert file["ewok"]["pets"]["predictions"][0]["pred"] in ("a cat. cats sleep.", "a dog. cats sleep.")
    assert file["entity_tracking_filtered"]["regular_2_ops"]["predictions"][0]["pred"] in ("the dog.", "the cat.")
    first, second = file["reading"]["reading"]["predictions"][:2]
    assert (first["id"], second["prev_pred"]) == (0, first["pred"]) and math.isnan(first["prev_pred"])

    assert file["aoa"] == {"aoa": 0}
    assert "6 items, where the official set has 8,005." in results.scores["aoa"].notes
    assert file["aoa_surprisals"] is None  # the run lacks some checkpoints
    rows = pd.DataFrame(results.details["aoa"].predictions["results"])
    assert list(rows) == ["step", "word_count", "target_word", "context_id", "context", "surprisal"]
    assert rows["word_count"].unique().tolist() == [10**6, 2 * 10**6, 10**7]
    assert rows.groupby("step")["surprisal"].mean().nunique() == 3
    fast = file["fast_eval_results"]
    assert (fast["ewok"], "comps" in fast) == ([None] * 19, False)
    assert "lacks fast scores for blimp, blimp_supplement, ewok," in results.table()
    assert [place for place, entry in enumerate(fast["blimp"]) if entry and 0 <= entry["small"] <= 1] == [0, 1, 9]
    assert len({(entry["spr"], entry["rt"]) for entry in fast["reading"] if entry}) == 3


def test_a_whole_series_of_checkpoints_submits_its_surprisals(run, data):
    def scaled(factor):
        return lambda: replace(lm, model=eqx.tree_at(lambda m: m.head.weight, lm.model, lm.model.head.weight * factor))

    lm, names = load(run), TRACKS["strict-small"].milestones
    series = replace(lm, checkpoints={name: scaled(n / 19) for n, name in enumerate(names)})
    aoa = evaluate(series, STRICT["aoa"], data)
    final = STRICT.results(STRICT.stored(ResultCache(run, lm)) | aoa.details, lm)
    (file,) = STRICT.collate("mine", final, dict.fromkeys(names, final)).values()
    metadata = {"model_name": "mine", "use_bos_only": False, "total_steps": 19, "completed_steps": 19}
    assert (file["aoa_surprisals"]["metadata"], len(file["aoa_surprisals"]["results"])) == (metadata, 19 * 6)


def test_fast_ewok_is_read_from_its_zip(data):
    archive = data / "fast_eval/ewok_fast.zip"
    shutil.copy(Path(__file__).with_name(archive.name), archive)  # one model-written item, with the official password
    assert read_task(data, "ewok", fast=True).items == read_task(data, "ewok").items
    archive.write_bytes(archive.read_bytes()[:100])
    with pytest.raises(UrchinError, match=r"Cannot open .*ewok_fast\.zip"):
        read_task(data, "ewok", fast=True)


def test_a_damaged_file_costs_only_its_own_task_and_fails_the_command(urchin, run, data, capsys):
    (data / "full_eval/blimp_filtered/file.jsonl").write_text("{")
    with pytest.raises(SystemExit, match="1"):
        urchin("eval", run, "--data", data, "--tasks", "blimp,ewok", "--json")
    printed = capsys.readouterr()
    assert json.loads(printed.out)["ewok"]["score"] is not None and "file.jsonl" in printed.err


@pytest.mark.parametrize("name", ["blimp.json", "blimp.csv", "blimp.predictions.json"])
def test_out_replaces_only_what_urchin_wrote(lm, data, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UrchinError, match="urchin did not write it"):
        evaluate(lm, STRICT["blimp"], data, out=tmp_path)
    assert [path.read_text() for path in tmp_path.glob("blimp*")] == ["mine"]
    (tmp_path / name).unlink()
    for suite in (STRICT, FAST):
        found = evaluate(lm, suite["blimp"], data, out=tmp_path).items("blimp")
    assert len(found) == 10
    pd.testing.assert_frame_equal(evaluate(lm, FAST["blimp"], data, out=tmp_path).items("blimp"), found)


def test_blimp_is_broken_down_by_the_twelve_phenomena_of_its_paper(real_data):
    phenomena = list(read_task(real_data / "eval", "blimp", fast=True).phenomena.values())
    assert (len(phenomena), len(set(phenomena)), phenomena.count("argument_structure")) == (67, 12, 9)


def test_the_real_fast_files_have_the_official_sizes(real_data):
    for task in FAST.only("blimp", "blimp_supplement", "entity_tracking_filtered").tasks:
        assert len(task.read(real_data / "eval").items) == task.size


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
