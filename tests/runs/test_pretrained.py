"""The shipped model itself. What any shipped run must do is tried on a tiny one, which compiles sooner."""

import json
import shutil
from pathlib import Path

import pytest

import urchin
from urchin.analysis.operations import count_bytes
from urchin.cli import main
from urchin.runs import pretrained
from urchin.runs.folder import Run

ENGLISH, TINY = "pretrained:english", "pretrained:tiny"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def urchin_command(*words):
    main([*map(str, words)])


@pytest.fixture
def package(finished_run, tmp_path, monkeypatch):
    """A package that ships a tiny run, in which nothing may change."""
    folder = tmp_path.resolve() / "package"
    urchin_command("quantise", finished_run, "--out", folder / "tiny")
    (folder / "tiny.md").write_text("Its card.")
    monkeypatch.setattr(pretrained, "FOLDER", folder)
    monkeypatch.setenv("URCHIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    before = contents(folder)
    yield folder
    assert contents(folder) == before


def test_english_is_small_and_within_the_budget():
    files, lm = contents(pretrained.FOLDER / "english"), urchin.load(ENGLISH)
    assert sum(map(len, files.values())) <= 9e6
    assert count_bytes(lm.stored) <= 16e6
    assert not [path for path, content in files.items() if ".json" in path.suffix and b'"/' in content]
    summary = lm.run.summary()
    assert (summary["track"], summary["within_budget"], round(summary["epochs"])) == ("strict-small", True, 10)
    assert summary["dev_bits_per_byte"] - summary["dev_bits_per_byte_before_rounding"] <= 0.005
    assert urchin.babylm.stored_results(lm).scores["blimp"].whole > 60


def test_english_knows_some_english():
    lm = urchin.load(ENGLISH)
    good, bad = (lm.surprisal(text).bits.sum() for text in ("The children are playing.", "The children is playing."))
    assert good < bad


def test_the_card_names_the_sources_and_the_terms():
    card = (pretrained.FOLDER / "english.md").read_text(encoding="utf-8")
    for word in ("CHILDES", "Gutenberg", "Wikipedia", "BNC", "Switchboard", "non-commercial", "unfiltered", "Apache"):
        assert word in card


def test_an_unknown_name_lists_the_known_ones(package):
    for name in ("pretrained:klingon", "pretrained:", "pretrained:../package/tiny"):
        with pytest.raises(urchin.UrchinError, match=f"has: {TINY}"):
            urchin.load(name)
    with pytest.raises(urchin.UrchinError, match=f"{TINY} has no checkpoint"):
        urchin.load(TINY, "chck_1M")


def test_results_go_to_the_cache_and_are_found_again(package, tmp_path, capsys):
    (pairs := Path("data/full_eval/blimp_filtered/a.jsonl")).parent.mkdir(parents=True)
    pairs.write_text('{"sentence_good": "a cat", "sentence_bad": "cat a"}')
    urchin_command("eval", package / "tiny", "--data", "data", "--tasks", "blimp")
    assert len(list(tmp_path.glob("cache/pretrained/*/tiny/evaluation/blimp.csv"))) == 1
    capsys.readouterr()
    urchin_command("compare", TINY, "--json")
    (found,) = json.loads(capsys.readouterr().out)["settings"]
    assert (found["name"], "blimp" in found["scores"]) == (TINY, True)


def test_a_damaged_copy_is_mended(package):
    copy = Run.open(TINY).path
    (copy / "model.safetensors").write_bytes(b"cut short")
    (copy / "summary.json").unlink()
    shipped = json.loads((package / "tiny/summary.json").read_text())
    assert urchin.load(TINY).run.summary() == shipped | {"notes": [*shipped["notes"], pretrained.TERMS]}
    assert (copy / pretrained.CARD).read_text() == "Its card."


def test_a_cache_that_cannot_be_written_is_named(package, tmp_path):
    shutil.copy(package / "tiny.md", tmp_path / "cache")
    with pytest.raises(urchin.UrchinError, match="URCHIN_CACHE"):
        urchin.load(TINY)


def test_training_goes_on_from_it_and_never_into_it(package, english_file, tiny_config):
    lm, text = urchin.load(TINY), urchin.open_corpus(english_file)
    for out in (TINY, package / "tiny", package / "new"):
        with pytest.raises(urchin.UrchinError, match="--init-from"):
            urchin.pretrain(tiny_config, text, out=out)
    more = urchin.pretrain(tiny_config, text, out="more", init_from=lm)
    assert pretrained.TERMS in more.run.summary()["notes"]
    assert more.run.summary()["words_seen"] == 2 * lm.run.summary()["words_seen"]
    assert more.run.summary()["dev_bits_per_byte"] < lm.score(text.split_dev()[1]).bits_per_byte
