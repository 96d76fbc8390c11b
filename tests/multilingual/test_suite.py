import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.finetuning.conftest import sentences, write_rows
from tests.multilingual.test_meco import read_by, save, simulated_passages
from tests.multilingual.test_zero_shot import PIQA
from urchin.babylm import MULTILINGUAL, mix_text, stored_results, supervised, write_submission
from urchin.babylm.supervised import read_conllu, read_supervised
from urchin.cli import main
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.store import load_finetuned
from urchin.evaluation.scores import TaskScore
from urchin.runs.loading import load

RECIPE = Path(__file__).parents[2] / "recipes" / "babylm_multilingual.py"
PAIR = {"sentence_good": "de kat", "sentence_bad": "kat de"}


def conllu(rows):
    return "".join(f"{n}\t{word}\t_\t{tag}\t_\t_\t0\t_\t_\t_\n" for n, word, tag in rows) + "\n"


@pytest.fixture
def data(tmp_path):
    """A small model-written suite with one task of each kind."""
    folder, rng = tmp_path / "data/multilingual", np.random.default_rng(0)
    write_rows(folder / "blimp_nl/items.jsonl", [PAIR] * 9000)
    write_rows(folder / "hanzi_pinyin/items.jsonl", [PAIR] * 2000)
    write_rows(folder / "global_piqa_nonparallel_nl/items.jsonl", [PIQA] * 100)
    write_rows(folder / "zhoblimp/few.jsonl", [PAIR])
    write_rows(folder / "xcomps_nl/damaged.jsonl", [PAIR])
    words = simulated_passages(rng)
    save(words, read_by(words, rng), folder.parent)
    for part, size in (("train", 460), ("valid", 116)):
        rows = [{"sentence": text, "label": "AB"[label]} for text, label in sentences(size)]
        write_rows(folder / f"finetune/data/multilingual/nl/include/include_nl.{part}.jsonl", rows)
    (folder / "ud").mkdir()
    for treebank in supervised.TREEBANKS.values():
        tagged = [
            [(n, word, "X" if len(word) > 3 else "Y") for n, word in enumerate(text.split(), 1)]
            for text, _ in sentences(40)
        ]
        for part in ("train", "dev", "test"):
            (folder / f"ud/{treebank}-ud-{part}.conllu").write_text("".join(map(conllu, tagged)), encoding="utf-8")
    return folder.parent


@pytest.fixture
def corpora(tmp_path):
    folder, lines = tmp_path / "corpora", [text for text, _ in sentences(3000)]
    for language in ("en", "nl", "zh"):
        (folder / language).mkdir(parents=True)
    (folder / "en/text.txt").write_text("\n".join(lines), encoding="utf-8")
    (folder / "zh/text.txt").write_text("猫狗猫狗\n" * 3000, encoding="utf-8")
    pd.DataFrame({"text": lines, "num-tokens": 2}).to_parquet(folder / "nl/part.parquet")
    return folder


def test_the_baselines_means_give_its_published_average():
    scores, published = {}, MULTILINGUAL.baselines["GPT-2 100M"]
    for average in (f"{kind}_{language}" for kind in ("zero_shot", "fine_tuned") for language in ("en", "nl", "zh")):
        scores |= {task.name: TaskScore(published[average], {}) for task in MULTILINGUAL.only(average).tasks}
    scores["pos"] = TaskScore(0.0, {language: published[f"fine_tuned_{language}"] for language in ("en", "nl", "zh")})
    assert MULTILINGUAL.with_averages(scores)["multilingual"].score == pytest.approx(45.95, abs=0.005)

    for lacking in (TaskScore.absent("no data"), TaskScore(99.0, {}, partial=True)):
        found = MULTILINGUAL.with_averages(scores | {"xnli_zh": lacking})
        lost = [name for name in MULTILINGUAL.averages if found[name].score is None]
        assert lost == ["fine_tuned_zh", "zh", "multilingual"]
        assert found["multilingual"].statistics["missing_as_zero"] == pytest.approx(45.95 - 40.69 / 45, abs=0.005)


def test_the_suite_writes_the_submission_and_does_nothing_twice(run, data, monkeypatch):
    monkeypatch.setattr(supervised, "_SENTENCES", 100)
    load(run).run.update_summary({"track": "multilingual"})
    lm = replace(load(run), checkpoints={"chck_2M": lambda: load(run)})
    results = write_submission(lm, MULTILINGUAL, data)
    scores, (submission, predictions) = results.scores, (json.loads(path.read_text()) for path in results.files)
    public = {name: scores[name].score / 100 for name in ("blimp_nl", "global_piqa_nonparallel_nl")}
    assert submission == {name: {name: score} for name, score in public.items()} | {
        "include": {"nl": scores["include_nl"].score / 100},
        "pos": {language: scores["pos"].groups[language] / 100 for language in ("en", "nl", "zh")},
    }
    tuned, rows, hidden = (predictions[key] for key in ("finetune", "zeroshot", "hidden"))
    assert [row["index"] for row in tuned["include_nl"]] == [*range(112)]  # of 116 rows
    assert [len(tuned[f"pos_{language}"]) for language in ("en", "nl", "zh")] == [10] * 3
    assert set(tuned["pos_nl"][0]["prediction"].split(" ")) <= {"X", "Y"}
    assert rows.keys() == {*public, "blimp_nl_items", "hanzi_pinyin", "zeroshot_nld", "zeroshot_zho", "global_piqa_nld"}
    assert rows["global_piqa_nonparallel_nl"]["acc_norm,none"] == public["global_piqa_nonparallel_nl"]
    assert [len(hidden["hanzi_pinyin"]), len(hidden["meco_l1"]["eng"])] == [2000, 80]
    second = public | {"hanzi_pinyin": scores["hanzi_pinyin"].score / 100, "meco_l1_eng": scores["meco_l1_en"].score}
    assert predictions["fast_eval_results"] == [{}, second, *[{}] * 26]
    assert scores["multilingual"].score is None
    assert "xcomps_zh is missing: no data in multilingual/xcomps_zh/: get it with" in results.table()
    assert scores["xcomps_nl"].refused and "no column `acceptable_sent`" in scores["xcomps_nl"].missing

    tagger = load_finetuned(load(run), "pos")
    assert [len(tags) for tags in tagger.tag([["de", "kat"] * 100, [], ["猫"]])] == [200, 0, 1]

    monkeypatch.setattr("urchin.babylm.harness.rank", None)
    monkeypatch.setattr("urchin.evaluation.finetuning.store.finetune", None)
    written = [path.read_bytes() for path in results.files]
    for finetune in (True, False):
        assert write_submission(lm, MULTILINGUAL, data, finetune=finetune).scores["pos"] == scores["pos"]
        assert [path.read_bytes() for path in results.files] == written
    assert stored_results(load(run)).scores["pos"] == scores["pos"]


def test_conllu_words_leave_out_ranges_and_empty_nodes(tmp_path):
    path = tmp_path / "a.conllu"
    text = "# text = don't\n" + conllu(
        [("1-2", "don't", "_"), (1, "do", "AUX"), (2, "n't", "PART"), ("2.1", "go", "V")]
    )
    path.write_bytes(("\ufeff" + text + conllu([(1, "#", "SYM")]).rstrip()).replace("\n", "\r\n").encode())
    assert [row[:2] for row in read_conllu(path)] == [(("do", "n't"), ("AUX", "PART")), (("#",), ("SYM",))]
    path.write_text(text.replace("\t", " "))
    with pytest.raises(UrchinError, match="line 2: 1 cells"):
        list(read_conllu(path))


def test_treebanks_are_pooled_cut_and_split_and_marked_if_a_part_is_absent(data, monkeypatch):
    monkeypatch.setattr(supervised, "_SENTENCES", 100)
    task = read_supervised(data, "pos")
    assert (len(task.train), len(task.valid), task.partial) == (240, 30, False)
    (data / "multilingual/ud/nl_alpino-ud-train.conllu").unlink()
    task = read_supervised(data, "pos")
    assert (len(task.train), task.partial, task.notes) == (224, True, ("Made without nl_alpino-ud-train.conllu.",))


def test_treebanks_are_pooled_in_the_official_order(data):
    for part in ("train", "dev", "test"):
        (data / f"multilingual/ud/en_ewt-ud-{part}.conllu").write_text(conllu([(1, part, "X")]) * 10)
    words = [example.parts[0] for example in read_supervised(data, "pos").train if example.group == "en"]
    assert words == [("dev", "test", "train")[index // 10] for index in supervised.split_treebank(30)[0]]


def test_a_validation_file_of_another_size_is_not_the_official_one(data):
    valid = data / "multilingual/finetune/data/multilingual/nl/include/include_nl.valid.jsonl"
    valid.write_text("".join(valid.read_text().splitlines(True)[1:]))
    task = read_supervised(data, "include_nl")
    assert (task.partial, task.notes) == (True, ("115 validation rows are not the official data, which has 116.",))


def test_the_split_is_the_official_script_s():
    assert [part[:3].tolist() for part in supervised.split_treebank(5000)] == [
        [82, 1654, 1261],
        [3415, 335, 4436],
        [1983, 2284, 4246],
    ]


def test_the_real_fine_tuning_files_have_the_official_sizes(real_data):
    tasks = {name: read_supervised(real_data / "eval", name) for name in supervised.SIZES}
    assert len(tasks) == 22 and not any(task.partial for task in tasks.values())
    assert len(tasks["arc_zh"].valid) == 480


def test_shares_and_folders_are_checked(corpora):
    assert [file.name for file in mix_text(corpora, {"zh": 1.0, "nl": 0.0}).train.files] == ["zh/text.txt"]
    with pytest.raises(UrchinError, match="no language 'de'"):
        mix_text(corpora, {"de": 1.0})
    with pytest.raises(UrchinError, match="no folder en/"):
        mix_text(corpora / "en")
    (corpora / "zh/dev").mkdir()
    with pytest.raises(UrchinError, match="en has no dev/"):
        mix_text(corpora)


@pytest.mark.slow
def test_the_recipe_mixes_text_and_parquet_and_the_command_does_the_same(corpora, tmp_path, monkeypatch, capsys):
    write_rows(tmp_path / "data/multilingual/blimp_nl/items.jsonl", [PAIR])
    arguments = ["--data", corpora, "--out", tmp_path / "run", "--eval-data", tmp_path / "data", "--words", 8000]
    arguments += ["--shares", "en=2,nl=1,zh=1", "--tokens", 256, "--loss", "exact"]
    for setting in ("model.vocab_size=300", "model.region.neurons=8", "batch_size=4", "length=16"):
        arguments += ["--set", setting]
    monkeypatch.setenv("URCHIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("urchin.analysis.report.write_report", lambda run: None)
    monkeypatch.setattr(sys, "argv", ["recipe", *map(str, arguments)])
    runpy.run_path(str(RECIPE), run_name="__main__")
    printed, summary = capsys.readouterr().out, json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["mixed_words"] == pytest.approx({"en": 4000, "nl": 2000, "zh": 2000}, rel=0.1)
    assert summary["words"] <= 8000 and summary["track"] == "multilingual"
    assert "not the multilingual track's official corpus" in printed and "run_submission.json" in printed
    main(["multilingual", "train", *map(str, arguments)])
    assert capsys.readouterr().out.startswith(printed[: printed.index("run_predictions.json")])
