import csv
import errno
import json
import shutil
import tempfile

import jax
import numpy as np
import pytest

from tests.finetuning.conftest import sentences, write_rows
from urchin.babylm import STRICT
from urchin.babylm.glue import GLUE_TASKS, read_glue
from urchin.cli import main
from urchin.errors import UrchinError
from urchin.evaluation.finetuning import store
from urchin.evaluation.finetuning.labelled import read_labelled
from urchin.evaluation.scores import ScoredItems, TaskScore
from urchin.experiments.evaluation import evaluate_run
from urchin.runs.loading import load
from urchin.runs.weights import save_weights

QUICK = {"epochs": 5, "rate": 1e-2}


def pairs(count, seed=0):
    return [{"sentence1": "the cat", "sentence2": text, "label": label} for text, label in sentences(count, seed)]


@pytest.fixture
def data(tmp_path):
    write_rows(tmp_path / "data/full_eval/glue_filtered/rte.train.jsonl", pairs(96))
    write_rows(tmp_path / "data/full_eval/glue_filtered/rte.valid.jsonl", pairs(16, 1))
    return tmp_path / "data"


def urchin(capsys, *arguments):
    main([*map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out)


def test_the_command_reports_what_ran_and_what_is_missing_and_the_model_labels_new_text(run, data, capsys):
    scores = urchin(capsys, "finetune", run, "--data", data, "--epochs", 5, "--rate", 0.01)
    assert (scores["rte"]["score"], scores["rte"]["partial"]) == (100, True)
    assert "epochs is 5, not 10." in scores["rte"]["notes"]
    assert scores["glue"]["score"] is scores["boolq"]["score"] is None
    assert "boolq.train.jsonl" in scores["boolq"]["missing"]
    moved = shutil.move(run, run.with_name("moved é"))
    assert urchin(capsys, "classify", moved, "rte", "the cat", "green dog yes")["label"] == "1"
    predictions = json.loads(evaluate_run(moved, data, finetune=False).submission.read_text())["glue"]["rte"][
        "predictions"
    ]
    assert predictions[:2] == [{"id": "rte_0", "pred": 0}, {"id": "rte_1", "pred": 1}]
    assert urchin(capsys, "agree", moved, "--data", data)["settled"]["tasks"]["finetuned rte"]["predictions"] == 16
    assert {path.suffix for path in moved.glob("finetuned/*/*")} == {".json", ".safetensors"}


def test_a_task_is_done_again_only_for_other_settings_data_or_weights(run, data, pretrained, monkeypatch):
    calls, finetune = [], store.finetune
    monkeypatch.setattr(store, "finetune", lambda *job, **where: calls.append(job) or finetune(*job, **where))

    def trainings(**settings):
        store.finetune_once(load(run), read_glue(data, "rte").with_settings(QUICK | settings))
        return len(calls)

    assert [trainings(), trainings(), trainings(epochs=1), trainings()] == [1, 1, 2, 2]
    assert len(store.finetuned_results(load(run))["rte"].history) == 5
    write_rows(data / "full_eval/glue_filtered/rte.valid.jsonl", pairs(16, 2))
    assert trainings() == 3
    save_weights(run / "model.safetensors", jax.tree.map(np.flip, pretrained.model))
    assert store.finetuned_results(load(run)) == {}
    assert trainings() == 4


def test_the_mean_needs_all_seven_tasks_on_the_official_data(pretrained):
    official = {name: ScoredItems(TaskScore(10.0 * n, {})) for n, name in enumerate(GLUE_TASKS)}
    assert STRICT.results(official, pretrained).rows()[-1] == [
        "(Super)GLUE",
        "30.00",
        "63.81",
        "69.05",
        "67.75",
        "73.03",
    ]
    partial = ScoredItems(TaskScore(0.0, {}, partial=True))
    assert STRICT.results(official | {"boolq": partial}, pretrained).scores["glue"].score is None


def test_a_spreadsheet_gives_the_result_of_json_lines(run, data, tmp_path, capsys):
    folder = data / "full_eval/glue_filtered"
    for name, rows in (("train", pairs(96)), ("valid", pairs(16, 1))):
        with (tmp_path / f"{name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
            header = [["My items"], ["Sentence 1", "SENTENCE2", "Label"], []]
            csv.writer(file, delimiter=";").writerows([*header, *(row.values() for row in rows)])
    common = ("finetune", run, "--text", "sentence1,sentence2", "--epochs", 1)
    saved = urchin(capsys, *common, "--train", tmp_path / "train.csv", "--valid", tmp_path / "valid.csv")
    clean = urchin(capsys, *common, "--train", folder / "rte.train.jsonl", "--valid", folder / "rte.valid.jsonl")
    assert saved == clean
    assert len(list(run.glob("finetuned/own/*.safetensors"))) == 1


def test_a_label_unseen_in_training_is_refused_with_its_line(tmp_path):
    train = write_rows(tmp_path / "train.jsonl", [{"text": "a", "label": "x"}, {"text": "b", "label": "y"}])
    valid = write_rows(tmp_path / "valid.jsonl", [{"text": "a", "label": "x"}, {"text": "b", "label": "Y"}])
    with pytest.raises(UrchinError, match=r"valid.jsonl, line 2: the label 'Y' never occurs in .*train.jsonl"):
        read_labelled("own", train, valid)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("finetune {run}", "either --data DIR"),
        ("finetune {run} --data {data} --tasks sst2", "no task 'sst2'"),
        ("finetune {run} --data {data} --tasks wsc", "no wsc.train.jsonl"),
        ("finetune {run} --data {data} --tasks rte,wsc --batch-size 100000", "do not fill a batch"),
        ("finetune {run} --data {run}", "no full_eval"),
        ("finetune {run} --train {rte} --valid {rte} --name RTE", "official task"),
        ("finetune {run} --train {rte} --valid {rte} --text sentence1 --name ../up", "cannot name"),
        ("finetune {run} --train {rte} --valid {rte}", "no column `text`"),
        ("classify {run} rte text", "no model fine-tuned on rte"),
    ],
)
def test_a_mistake_ends_in_a_message(run, data, capsys, arguments, message):
    rte = data / "full_eval/glue_filtered/rte.train.jsonl"
    with pytest.raises(SystemExit, match="1"):
        main([word.format(run=run, data=data, rte=rte) for word in arguments.split()])
    assert message in capsys.readouterr().err


def test_the_official_files_make_the_official_texts(real_data):
    tasks = {name: read_glue(real_data / "eval", name) for name in GLUE_TASKS if name != "boolq"}
    sizes = {"mnli": 4908, "mrpc": 204, "multirc": 2424, "qqp": 20215, "rte": 139, "wsc": 52}
    assert {name: len(task.valid) for name, task in tasks.items() if not task.partial} == sizes
    assert tasks["wsc"].valid[0].parts[0] == 'Does "he" refer to "Joe" in this passage?'
    question, paragraph = tasks["multirc"].valid[0].parts
    assert question.startswith("Question: ") and question.endswith("? Answer: Wire") and len(paragraph) > 500


@pytest.mark.parametrize(("first", "respelled"), [("yes", "Yes"), ("1", "1.0")])
def test_a_label_in_two_spellings_is_refused_with_its_line(tmp_path, first, respelled):
    (tmp_path / "rows.csv").write_text(f"text,label\na,{first}\nb,10\nc,{respelled}\n")
    with pytest.raises(UrchinError, match=f"line 4: the label '{respelled}' is spelled '{first}'"):
        read_labelled("own", tmp_path / "rows.csv", tmp_path / "rows.csv")


def test_a_read_only_run_is_refused_at_once_and_out_makes_a_folder_that_opens_alone(run, tmp_path, monkeypatch, capsys):
    rows = write_rows(
        tmp_path / "rows.jsonl", [{"text": f"{text}\n", "label": label} for text, label in sentences(200)]
    )
    command = ("finetune", run, "--train", rows, "--valid", rows, "--epochs", 5, "--rate", 0.01)

    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "TemporaryFile", read_only)
        patch.setattr(store, "finetune", None)
        with pytest.raises(SystemExit):
            urchin(capsys, *command)
    assert "give --out" in capsys.readouterr().err

    assert urchin(capsys, *command, "--out", tmp_path / "tuned")["own"]["score"] == 100
    assert not (run / "finetuned").exists()
    shutil.rmtree(run)
    plain, pasted = (
        urchin(capsys, "classify", tmp_path / "tuned", "own", text) for text in ("dog yes", " dog\xa0y\xades\n")
    )
    assert plain == pasted and plain["label"] == "1"
