import json

import pandas as pd
import pytest

from urchin.errors import UrchinError
from urchin.evaluation.pairs import read_pairs
from urchin.evaluation.ranking import rank

PAIRS = [["cats sleep, a lot", "cats sleeps"], ["None", "the café"]]
FORMS = {
    "a.jsonl": "\n".join(json.dumps({"sentence_bad": bad, "sentence_good": good}) for good, bad in PAIRS),
    "b.csv": '\ufeffMy pairs\r\nSentence Good,SENTENCE_BAD\r\n"cats sleep, a lot",cats sleeps\r\n,\r\nNone,the café',
    "c.csv": "id;good;bad\n1;cats sleep, a lot ;cats sleeps\n2;None;the café\n",
    "d.tsv": "ungrammatical\tgrammatical\ncats sleeps\tcats sleep, a lot\nthe café\tNone\n",
    "e.txt": "\ufeffcats sleeps\r\ncats sleep, a lot\r\n\r\nthe café\r\nNone",
    "f.txt": "cats sleeps\n\ncats sleep, a lot\n\nthe café\n\nNone\n\n",
    "g.txt": "good\tbad\ncats sleep, a lot\tcats sleeps\nNone\tthe café\n",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pairs").mkdir()
    for name, text in (FORMS | {"README.txt": "About.", ".DS_Store": "\0", "._a.jsonl": "\0"}).items():
        (tmp_path / "pairs" / name).write_bytes(text.encode())
    return tmp_path / "pairs"


def test_every_form_gives_the_same_pairs_and_each_file_a_group(folder):
    found = [(item.group, [text for _, text in item.candidates]) for item in read_pairs([folder], "bad").items]
    assert found == [(group, pair) for group in "abcdefg" for pair in PAIRS]


def test_files_of_one_name_stay_separate_groups(folder):
    (folder / "a.csv").write_text("good,bad\nx,y")
    assert len({item.group for item in read_pairs([folder / "a.csv", folder / "a.jsonl"]).items}) == 2


@pytest.mark.parametrize(
    ("name", "text", "first", "message"),
    [
        ("p.txt", "a\nb\n", None, "--first good or --first bad"),
        ("p.txt", "a\nb\nc\n", "good", "line 3: .* no partner"),
        ("p.txt", "a\n\nb\nc\n\nd\ne\n\nf\ng\n\nh\n", "good", "line 12: .* no partner"),
        ("p.txt", "\n", "good", "is empty"),
        ("p.csv", "one,two\na,b\n", None, "no column `sentence_good`"),
        ("p.csv", "good,bad\na,b\nc,\n", None, "line 3: `bad` is empty"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_place(tmp_path, name, text, first, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UrchinError, match=message):
        read_pairs([tmp_path / name], first)


def test_the_command_scores_pairs_and_keeps_their_text_as_text(urchin, run, tmp_path):
    (tmp_path / "mine.txt").write_text("=1+1\nthe cat\n")
    options = "eval", run, "--pairs", tmp_path / "mine.txt", "--json", "--first"
    good, bad = (json.loads(urchin(*options, first).out) for first in ("good", "bad"))
    assert (good["pairs"]["groups"], bad["pairs"]["score"]) == ({"mine": 0}, 100)
    assert pd.read_csv(run / "evaluation/pairs.csv")["text_1"].tolist() == ["'=1+1"]


def test_results_never_replace_the_pairs(urchin, run, tmp_path):
    (tmp_path / "pairs.csv").write_text("good,bad\nx,y")
    with pytest.raises(SystemExit):
        urchin("eval", run, "--pairs", tmp_path / "pairs.csv", "--out", tmp_path)
    assert (tmp_path / "pairs.csv").read_text() == "good,bad\nx,y"


def test_pasted_pairs_score_as_their_plain_form_and_keep_their_spelling(tmp_path, model, tokenizer):
    pasted = "the\u00a0cat\u2019s ca\xadfe\u0301\u200b"
    (tmp_path / "a.csv").write_text(f"good,bad\n{pasted},the cat's café\n", encoding="utf-8")
    ranking = rank(model, tokenizer, read_pairs([tmp_path / "a.csv"]))
    assert ranking.scores[0, 0] == ranking.scores[0, 1]
    assert ranking.task.items[0].candidates[0].text == pasted


def test_results_never_replace_another_file_of_the_users(urchin, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("islands.csv", "pairs.csv", "pairs.json"):
        (tmp_path / name).write_text("good,bad\nx,y")
    with pytest.raises(SystemExit):
        urchin("eval", run, "--pairs", "islands.csv", "--out", ".")
    assert (tmp_path / "pairs.csv").read_text() == "good,bad\nx,y"
    (tmp_path / "pairs.csv").unlink()
    for _ in range(2):
        urchin("eval", run, "--pairs", "islands.csv", "--out", ".")
    assert (tmp_path / "pairs.json").read_text() == "good,bad\nx,y"
