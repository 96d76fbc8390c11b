import json
import shutil

import msgspec
import numpy as np
import pytest
from scipy import stats

import urchin
from tests.analysis.pages import Parsed
from tests.analysis.untrained import SPIKING, TEXT, build, tokenizer
from urchin.analysis.comparing import compare
from urchin.analysis.differences import estimate_difference
from urchin.analysis.interventions import lesion
from urchin.babylm import stored_results
from urchin.cli import main
from urchin.data.corpus import Corpus
from urchin.data.tokenizer_training import train_tokenizer
from urchin.runs import language
from urchin.runs.folder import Run
from urchin.runs.weights import save_weights

A, B = [1.62, 1.65, 1.61], [1.70, 1.66, 1.74]


class Request(msgspec.Struct):
    settings: dict
    dev_text: str


def seeded_run(path, seed, bits, rate=1, dev_text="one", own_tokenizer=None):
    with Run.claim(path, language.KIND, Request({"seed": seed, "optimiser": {"rate": rate}}, dev_text)) as run:
        language.describe(run, SPIKING, own_tokenizer or tokenizer(), np.ones(SPIKING.vocab_size, np.int64))
        save_weights(run.weights, build(SPIKING, 10 * rate + seed))
        run.write_metrics([{"step": n, "tokens": 8 * n, "loss": 9 - n, "dev_loss": bits + 1 / n} for n in (1, 2)])
        run.update_summary({"dev_bits_per_byte": bits, "dev_nats_per_token": 2 * bits})
    return str(path)


@pytest.fixture
def runs(tmp_path):
    slow = [seeded_run(tmp_path / f"slow-{seed}", seed, bits) for seed, bits in enumerate(A)]
    fast = [seeded_run(tmp_path / f"<b>$fast$/seed{seed}", seed, bits, rate=2) for seed, bits in enumerate(B)]
    return [run for pair in zip(slow, fast, strict=True) for run in pair]


def test_without_paradigms_it_is_welchs_test_and_with_one_seed_the_paired_test():
    found, welch = estimate_difference(A, B[:2]), stats.ttest_ind(A, B[:2], equal_var=False)
    assert found.p == pytest.approx(welch.pvalue)
    assert found.interval == pytest.approx(welch.confidence_interval())
    paired = estimate_difference([np.mean(A)], [np.mean(B)], np.subtract(A, B))
    assert paired.p == pytest.approx(stats.ttest_rel(A, B).pvalue)
    assert estimate_difference(A, B[:1]).p == pytest.approx(stats.ttest_ind(A, B[:1]).pvalue)
    assert estimate_difference(A[:1], B[:1])[1:] == (None, None)


@pytest.mark.parametrize(("seeds_vary", "paradigms_vary"), [(3, 0), (0, 3), (1, 3)])
def test_equal_settings_are_seldom_called_different(seeds_vary, paradigms_vary):
    random, alarms = np.random.default_rng(0), 0
    for _ in range(400):
        scores = random.normal(size=(2, 3, 20))
        scores += seeds_vary * random.normal(size=(2, 3, 1)) + paradigms_vary * random.normal(size=(2, 1, 20))
        alarms += estimate_difference(*scores.mean(2).tolist(), np.subtract(*scores.mean(1))).p < 0.05
    assert alarms / 400 < 0.07


def test_seeds_are_grouped_and_their_dev_losses_tested(runs, tmp_path, capsys):
    main(["compare", *runs, "--json", "--html", str(tmp_path / "page.html")])
    found = json.loads(capsys.readouterr().out)
    slow, fast = found["settings"]
    assert (slow["name"], slow["seeds"], slow["settings"]) == ("slow", [0, 1, 2], {"optimiser.rate": 1})
    assert fast["scores"]["dev_bits_per_byte"] == {"mean": pytest.approx(1.7), "sd": pytest.approx(0.04), "values": B}
    (difference,) = found["differences"]
    assert difference["difference"] == pytest.approx(np.mean(B) - np.mean(A))
    assert difference["p"] == pytest.approx(stats.ttest_ind(A, B, equal_var=False).pvalue)
    page = Parsed(tmp_path / "page.html")
    assert "b" not in page.tags and "1.7000 ± 0.0400" in page.text
    assert "<b>$fast$, dev" in page.drawings[0]


def test_blimp_is_tested_over_its_paradigms_and_stored_scores_are_found_again(runs, tmp_path):
    words, random = TEXT.split(), np.random.default_rng(0)
    (folder := tmp_path / "data/full_eval/blimp_filtered").mkdir(parents=True)
    for name in "abcd":
        pairs = [{f"sentence_{kind}": " ".join(random.choice(words, 3)) for kind in ("good", "bad")} for _ in range(9)]
        term = {"linguistics_term": "binding" if name in "ab" else "ellipsis"}
        (folder / f"{name}.jsonl").write_text("\n".join(json.dumps(pair | term) for pair in pairs))
    comparison = compare(runs[:2], tmp_path / "data")
    (found,) = [difference for difference in comparison.differences if difference.measure == "blimp"]
    groups = [list(stored_results(urchin.load(run)).scores["blimp"].groups.values()) for run in runs[:2]]
    assert found.over == ["4 groups"]
    assert found.p == pytest.approx(stats.ttest_rel(*groups).pvalue)
    assert found in compare(runs[:2]).differences
    assert "One seed only" in str(comparison)
    assert comparison.settings[1].phenomena["blimp"]["binding"].mean == pytest.approx(np.mean(groups[1][:2]))
    assert "BLiMP: ellipsis" in str(comparison)

    (folder / "a.jsonl").write_text((folder / "b.jsonl").read_text())
    compare(runs[:1], tmp_path / "data")
    stale = compare(runs[:2])
    assert "blimp" not in [difference.measure for difference in stale.differences]
    assert "not scored alike" in str(stale)


def test_a_copy_of_a_run_is_no_second_seed(runs, tmp_path):
    comparison = compare([runs[0], shutil.copytree(runs[0], tmp_path / "copy"), runs[1]])
    assert [setting.seeds for setting in comparison.settings] == [[0], [0]]
    assert comparison.differences[0].p is None
    assert "copy repeats" in comparison.notes[0]


def test_one_seed_with_two_results_is_two_settings(runs, tmp_path):
    save_weights(Run.open(seeded_run(tmp_path / "edited", 0, 1.0)).weights, build(SPIKING, 99))
    assert [own.name for own in compare([runs[0], runs[2], tmp_path / "edited"]).settings] == ["slow", "edited"]


def test_other_dev_texts_and_tokenizers_are_not_compared_until_one_text_is_given(runs, tmp_path):
    own = train_tokenizer(Corpus.from_texts([TEXT.upper()]), SPIKING.vocab_size)
    both = [runs[0], seeded_run(tmp_path / "other", 1, 1.0, dev_text="two", own_tokenizer=own)]
    comparison = compare(both)
    assert not comparison.differences
    assert "dev texts differ" in str(comparison) and "tokenizers differ" in str(comparison)
    first, second = (urchin.load(run).score(Corpus.from_texts([TEXT])).bits_per_byte for run in both)
    assert compare(both, dev=Corpus.from_texts([TEXT])).differences[0].difference == pytest.approx(second - first)


def test_an_edited_model_does_not_get_its_runs_scores(runs):
    lm = urchin.load(runs[0])
    edited = urchin.TextModel(lesion(lm.model, 0), lm.tokenizer, lm.config, run=lm.run)
    intact, lesioned = compare({"intact": [lm], "lesioned": [edited]}).settings
    assert intact.scores["dev_bits_per_byte"].values == A[:1]
    assert not lesioned.scores
