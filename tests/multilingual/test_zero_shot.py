import hashlib
import json

import numpy as np
import pytest

from tests.finetuning.conftest import write_rows
from urchin.babylm import MULTILINGUAL
from urchin.babylm.harness import HarnessRanking, continuation, group_row
from urchin.dynamics import Serial
from urchin.errors import UrchinError
from urchin.evaluation.ranking import Ranking

# Every item here is model-written.
PAIR = {"sentence_good": "de kat", "sentence_bad": "kat de"}
STORY = {"prompt": "the cat ", "choices": ["runs", "green", "猫"], "label": 2}
PIQA = {"example_id": "a", "prompt": "de hond", "solution0": "runs", "solution1": "sees the cat", "label": 1}


def read(folder, name, rows):
    write_rows(folder / "multilingual" / name / "test.jsonl", rows)
    return MULTILINGUAL[name].read(folder)


def test_a_space_leads_every_choice_and_a_prompts_last_spaces_move_to_it():
    assert continuation("", "猫") == ("", " 猫")
    assert continuation("Answer:\n", "yes") == ("Answer:", "\n yes")


def test_scores_are_sums_beyond_the_prompts_own_tokens_and_means_in_global_piqa(pretrained, tmp_path):
    def nats(prompt, rest):
        return -np.log(2) * pretrained.surprisal(prompt + rest).bits[len(pretrained.tokenizer.encode(prompt)) :]

    cases = [
        ("blimp_nl", PAIR, [nats("", "de kat").sum(), nats("", "kat de").sum()]),
        ("hellaswag_zh_mubench", STORY, [nats("the cat", f"  {choice}").sum() for choice in STORY["choices"]]),
        (
            "global_piqa_nonparallel_nl",
            PIQA,
            [nats("de hond", " runs").mean(), nats("de hond", " sees the cat").mean()],
        ),
        ("winogrande_nl_mubench", STORY | {"prompt": ""}, [nats("", choice).sum() for choice in STORY["choices"]]),
        (
            "global_piqa_nonparallel_en",
            PIQA | {"prompt": "de ", "solution1": "runs"},
            [nats("de", "  runs").sum() / len(nats("de ", " runs"))] * 2,
        ),
    ]
    for name, row, expected in cases:
        task = read(tmp_path, name, [row])
        assert task.items[0].answer == row.get("label", 0)
        np.testing.assert_allclose(
            MULTILINGUAL[name].rank(pretrained, tmp_path, Serial()).scores[0], expected, rtol=1e-5
        )


@pytest.mark.parametrize(
    ("name", "row", "score"),
    [
        ("xcomps_zh", {"acceptable_sent": "猫", "unacceptable_sent": "狗"}, 50),
        ("winogrande_en_mubench", STORY, 100 / 3),
        ("global_piqa_parallel_en", PIQA, 0),
        ("global_piqa_parallel_en", PIQA | {"label": 0}, 100),
        ("hanzi_pinyin", PAIR, 0),
    ],
)
def test_each_task_settles_a_tie_its_own_way(tmp_path, name, row, score):
    task = read(tmp_path, name, [row])
    assert Ranking(task, np.zeros((1, len(task.items[0].candidates)))).score == pytest.approx(score)


def test_sets_are_pooled_by_item_count_and_an_incomplete_task_is_marked(pretrained, tmp_path):
    write_rows(tmp_path / "multilingual/zhoblimp/a.jsonl", [PAIR] * 3)
    ranking = Ranking(read(tmp_path, "zhoblimp", [PAIR]), np.array([[1.0, 0], [1, 0], [1, 0], [0, 1]]))
    assert (ranking.score, ranking.groups) == (75, {"a": 100, "test": 0})
    assert MULTILINGUAL["zhoblimp"].measure(pretrained, tmp_path, Serial()).score.partial


def test_no_task_takes_a_small_file_for_the_official_set(pretrained, tmp_path):
    tasks = [task for task in MULTILINGUAL.tasks if isinstance(task, HarnessRanking)]
    pairs = {"sen": "de", "wrong_sen": "kat", "acceptable_sent": "de", "unacceptable_sent": "kat"}
    for task in tasks:
        write_rows(tmp_path / task.folder / "test.jsonl", [PAIR | STORY | PIQA | pairs])
    assert [task.measure(pretrained, tmp_path, Serial()).score.partial for task in tasks] == [True] * 24


def test_multiblimp_is_grouped_by_phenomenon(tmp_path):
    rows = [{"sen": "de kat", "wrong_sen": "kat de", "phenomenon": name} for name in ("number", "person")]
    write_rows(tmp_path / "multilingual/multiblimp/nld/train.jsonl", rows)
    assert [item.group for item in MULTILINGUAL["multiblimp_nld"].read(tmp_path).items] == ["number", "person"]


def test_a_group_of_tasks_has_the_harness_s_pooled_mean_and_error():
    rows = [
        {"sample_len": 103, "acc_norm,none": 29 / 103, "acc_norm_stderr,none": 0.044532548363264673},
        {"sample_len": 100, "acc_norm,none": 0.48, "acc_norm_stderr,none": 0.05021167315686783},
    ]
    pooled = group_row("both", rows, "acc_norm")
    assert (pooled["acc_norm,none"], pooled["acc_norm_stderr,none"]) == pytest.approx((77 / 203, 0.03350138438317604))


def test_an_unknown_token_makes_a_hanzi_item_wrong(pretrained, tmp_path, monkeypatch):
    rows = [PAIR, {"sentence_good": "猫", "sentence_bad": "the dog"}]
    ranking = Ranking(read(tmp_path, "hanzi_structure", rows), np.array([[-1.0, -2], [-1, -2]]))
    monkeypatch.setattr(pretrained.tokenizer, "unknown", pretrained.tokenizer.encode("dog")[-1])
    scored = MULTILINGUAL["hanzi_structure"].report(ranking, pretrained, tmp_path)
    digest = hashlib.sha256(json.dumps(rows[1], indent=2, ensure_ascii=False).encode()).hexdigest()
    assert scored.score.score == 50
    assert scored.predictions["hidden"][f"1:{digest}"] == {"scores": [-1, -2], "has_unk": True}


@pytest.mark.parametrize(("change", "message"), [({"label": 3}, "from 0 to 2"), ({"choices": "a, b"}, "must list")])
def test_a_bad_row_is_refused_with_its_line(tmp_path, change, message):
    with pytest.raises(UrchinError, match=f"line 2: .*{message}"):
        read(tmp_path, "xstorycloze_nl_mubench", [STORY, STORY | change])


def test_the_real_files_have_the_official_sizes(real_data):
    sizes = {"zhoblimp": 35_400, "multiblimp_eng": 770, "multiblimp_nld": 2331}
    assert {name: len(MULTILINGUAL[name].read(real_data / "eval").items) for name in sizes} == sizes
