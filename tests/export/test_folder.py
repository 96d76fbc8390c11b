import json
import shutil

import equinox as eqx
import pytest

import urchin
from tests.analysis.untrained import SPIKING, TEXT, build, make_run, tokenizer
from urchin.errors import UrchinError
from urchin.export.huggingface import export_huggingface
from urchin.runs.text_model import TextModel


def test_load_gives_back_the_model_each_checkpoint_and_the_tokenizer(exported):
    for seed, checkpoint in enumerate([None, "chck_1M", "chck_2M"]):
        assert eqx.tree_equal(urchin.load(exported, checkpoint).model, build(seed=seed))
    loaded = urchin.load(exported)
    assert loaded.tokenizer.lossless
    assert loaded.tokenizer.encode_with_ends([TEXT]) == tokenizer().encode_with_ends([TEXT])
    assert loaded.generate("the", 200) == TextModel(build(), tokenizer()).generate("the", 200)
    with pytest.raises(UrchinError, match="Its checkpoints: chck_1M, chck_2M"):
        urchin.load(exported, "chck_3M")


@pytest.mark.parametrize(("version", "message"), [(99, "format 99"), (None, "another kind of model")])
def test_a_foreign_or_newer_folder_is_refused(exported, tmp_path, version, message):
    (tmp_path / "config.json").write_text(json.dumps({"urchin_format": version}))
    with pytest.raises(UrchinError, match=message):
        urchin.load(tmp_path)


def test_a_path_is_never_taken_for_a_hub_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for path in ["someone/model", "runs/typo", "typo", "./someone/model", "a/b/c"]:
        with pytest.raises(UrchinError, match="is not a folder"):
            urchin.load(path)


def test_the_card_keeps_text_as_text(exported):
    card = (exported / "README.md").read_text()
    assert r"# a \<b\>\_run\_" in card and r"\[see\](this) \# too" in card
    assert "| dev bits per byte | 3.25 |" in card


def test_an_export_overwrites_nothing_and_leaves_nothing_when_it_fails(tmp_path):
    run = make_run(tmp_path / "run", checkpoints=["chck_1M"])
    with pytest.raises(UrchinError, match="already holds something"):
        export_huggingface(urchin.load(run.path), run.path)
    shutil.rmtree(run.checkpoint("chck_1M") / "state")
    with pytest.raises(UrchinError, match="damaged"):
        export_huggingface(urchin.load(run.path), tmp_path / "out")
    assert list(tmp_path.iterdir()) == [run.path]


def test_a_model_that_its_config_does_not_build_is_refused(tmp_path):
    for lm in (TextModel(build(), tokenizer()), TextModel(build(), tokenizer(), SPIKING.with_settings({"gain": 2.0}))):
        with pytest.raises(UrchinError, match=r"`config` that builds it|does not build this model"):
            export_huggingface(lm, tmp_path / "out")
