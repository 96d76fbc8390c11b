import hashlib
import json
from dataclasses import replace

import equinox as eqx
import pytest

from urchin import babylm
from urchin.analysis.interventions import lesion
from urchin.errors import UrchinError
from urchin.evaluation.ranking import Candidate, Item, RankingTask
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.evaluation.suite import Suite, evaluate
from urchin.evaluation.tasks import EvalTask
from urchin.models import DenseHead
from urchin.runs.loading import load


class Constant(EvalTask):
    name = "constant"

    def __init__(self, value):
        self.value = value

    def measure(self, lm, data, mode):
        return ScoredItems(TaskScore(self.value, {}))


class Contrary(DenseHead):
    def __call__(self, features):
        return -super().__call__(features)


def test_a_model_that_was_never_saved_is_scored_and_what_it_lacks_is_named(lm, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    results = evaluate(lm, babylm.STRICT.only("blimp", "reading", "aoa"), data)
    assert results.scores["blimp"].groups.keys() == {"uid0", "uid1"}
    assert results.scores["reading"].variants["clean"].score is not None
    assert "needs three `checkpoints`" in results.table() and "no `token_counts`" in results.table()
    assert set(tmp_path.rglob("*")) == before


def test_a_suite_of_ones_own_gets_its_average_and_baseline_and_is_never_stale(lm, tmp_path):
    tie = RankingTask("tie", [Item("cats", (Candidate("", "a cat"),) * 2)])

    def rows(value):
        suite = Suite([Constant(value), tie], {"mean": ["constant", "tie"]}, {"theirs": {"constant": 0.0, "tie": 10.0}})
        return evaluate(lm, suite, out=tmp_path).rows()

    assert [row[0] for row in rows(70.0)] == ["task", "constant", "tie", "  cats", "mean"]
    assert rows(90.0)[-1] == ["mean", "70.00", "", "5.00"]


def test_an_average_stands_for_its_tasks():
    names = [task.name for task in babylm.STRICT.only("global_piqa", "blimp", "global_piqa_parallel").tasks]
    assert names == ["global_piqa_parallel", "global_piqa_nonparallel", "blimp"]
    with pytest.raises(UrchinError, match="no task 'boolq'"):
        babylm.FAST.only("glue")


def test_an_edited_model_never_gets_the_score_of_the_original(run, data, capsys):
    lm = load(run)
    contrary = eqx.tree_at(lambda m: m.head, lm.model, Contrary(lm.model.head.weight, lm.model.head.bias))

    def scores_afresh(model):
        evaluate(replace(lm, model=model), babylm.BLIMP, data, out=run / "evaluation")
        return "Scoring" in capsys.readouterr().err

    for edited in (lesion(lm.model, [0]), contrary):
        scores_afresh(lm.model)
        assert not scores_afresh(load(run).model)
        assert babylm.stored_results(replace(lm, model=edited)).scores == {}
        assert scores_afresh(edited)


def test_a_score_that_release_0_1_stored_is_shown_until_the_weights_change(run):
    content = hashlib.sha256((run / "model.safetensors").read_bytes()).digest()
    record = {
        "weights": hashlib.sha256(b"model.safetensors" + content).hexdigest(),
        "inputs": "0",
        "score": {"score": 61.5, "groups": {}},
    }
    (run / "evaluation").mkdir()
    for name, weights in (("blimp", record["weights"]), ("ewok", "other")):
        (run / f"evaluation/{name}.json").write_text(json.dumps(record | {"weights": weights}))
    scores = babylm.stored_results(load(run)).scores
    assert (scores["blimp"].score, scores["ewok"].score) == (61.5, None)
