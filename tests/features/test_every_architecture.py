"""Every feature on every architecture, one from outside the package included."""

import dataclasses
import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import urchin
from tests.features import outside
from urchin.cli import main
from urchin.evaluation.finetuning.tasks import Example, Protocol, Task
from urchin.evaluation.finetuning.training import finetune
from urchin.evaluation.surprisal import region_surprisals
from urchin.models import ModelConfig, count
from urchin.scaling.plan import plan
from urchin.scaling.study import STUDIES

ROOT = Path(__file__).parents[2]
TEXT = "The function returns a list."
STACK = {"model.width": 4, "model.depth": 2}
ARCHITECTURES = {
    "urchin": ("tuned", {"model.region.neurons": 8, "model.region.neuron": "izhikevich"}),
    "flagship": (
        "flagship",
        {f"model.{name}": 8 for name in ("width", "neurons", "last_neurons", "cells", "feed_forward")}
        | {f"model.region.{name}": {} for name in ("adaptation", "plasticity")}
        | {"model.region.wiring.density": 0.5, "model.head": "factored", "model.dropout": 0.1, "accumulate": 2},
    ),
    "events": ("events", {"model.width": 16, "model.depth": 1, "model.routes": 2, "model.recall.slots": 16}),
    "spikegpt": ("spikegpt", STACK),
    "rwkv": ("rwkv", STACK),
    "transformer": ("transformer", STACK | {"model.heads": 1, "model.context": 16}),
    "gru": ("gru", {"model.width": 8, "model.embedding_width": 4}),
    "outside": ("tuned", {"model": "outside"}),
}
SLOW = dict.fromkeys(("rwkv", "transformer"), pytest.mark.slow)  # they share SpikeGPT's stack
SHORT = {"model.vocab_size": 300, "batch_size": 4, "length": 16, "tokens": 64 * 6, "objective.rivals": 64}


@pytest.fixture
def blimp(tmp_path):
    folder = tmp_path / "data/full_eval/blimp_filtered"
    folder.mkdir(parents=True)
    pair = {"sentence_good": "The list is empty.", "sentence_bad": "The list are empty.", "UID": "agreement"}
    pair |= {"field": "morphology", "linguistics_term": "subject_verb_agreement", "pair_id": 0}
    (folder / "agreement.jsonl").write_text(json.dumps(pair) + "\n")
    return tmp_path / "data"


def test_no_architecture_is_left_out():
    stock = {tag for tag, kind in ModelConfig.kinds().items() if kind.__module__.startswith("urchin.")}
    assert stock == {*ARCHITECTURES, "blocks"} - {"outside"}  # the outside one is made of blocks


@pytest.mark.parametrize("name", [pytest.param(name, marks=SLOW.get(name, ())) for name in ARCHITECTURES])
def test_every_feature(name, tmp_path, english_file, blimp):
    preset, settings = ARCHITECTURES[name]
    config, text = urchin.PRESETS[preset].with_settings(settings | SHORT), urchin.open_corpus(english_file).trim(2000)

    def interrupt(step, row):
        if step == 2:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        urchin.pretrain(config, text, out=tmp_path / "run", callbacks=[interrupt])
    stored = urchin.pretrain(config, text, out=tmp_path / "run")
    assert stored.config == config.model
    assert stored.run.metrics()[-1]["step"] == 6

    lm = urchin.TextModel(stored.model, stored.tokenizer, stored.config)  # from here on, a model that has no folder
    bits = lm.surprisal(TEXT).bits
    np.testing.assert_allclose(lm.surprisal(TEXT, urchin.Parallel()).bits, bits, rtol=1e-4)
    assert lm.generate("The", 20)

    ranked = urchin.evaluate(lm, urchin.babylm.BLIMP, blimp).scores["blimp"].score
    good, bad = (lm.surprisal(f"The list {verb} empty.").bits.sum() for verb in ("is", "are"))
    assert ranked == 100 * (good < bad)
    (words,) = region_surprisals(lm.model, lm.tokenizer, [TEXT.split()])
    assert sum(words.plain) == pytest.approx(bits.sum() * np.log(2), rel=1e-4)

    rows = [Example((text,), (label,)) for text, label in [("a list", "noun"), ("to raise", "verb")] * 4]
    tuned, _ = finetune(lm, Task("kinds", rows, rows[:2], Protocol(batch_size=8, epochs=1)))
    assert tuned.classify(["a name"])[0] in ("noun", "verb")

    page = urchin.write_report(lm, tmp_path / "page.html", text=TEXT).read_text(encoding="utf-8")
    assert TEXT in re.sub("<[^>]*>", "", page)
    if name in ("urchin", "flagship", "events", "outside"):
        silenced = urchin.record(urchin.clamp(lm, 0, firing=True), TEXT)
        assert silenced.regions[0].spikes[:, 0].all()
    else:
        with pytest.raises(urchin.UrchinError, match=r"(?i)region"):
            urchin.lesion(lm, [0])

    study = STUDIES["laptop"].changed(arms=[name], budgets=[{"flops": 1e11, "widths": [8, 16]}], pilot=None)
    narrow, wide = (count(cell.model).total for cell in plan(study))
    assert narrow < wide

    urchin.save(lm, tmp_path / "saved")
    urchin.export_huggingface(lm, tmp_path / "hf")
    for copy in ("saved", "hf"):
        assert eqx.tree_equal(urchin.load(tmp_path / copy).model, lm.model)
    urchin.export_stablehlo(lm, tmp_path / "step")
    assert any((tmp_path / "step").glob("*.mlir*"))


def test_a_folder_names_the_class_that_it_needs_and_import_supplies_it(tmp_path, english_file, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = outside.OutsideConfig(vocab_size=300)
    tokenizer = urchin.train_tokenizer(urchin.open_corpus(english_file), 300)
    lm = urchin.TextModel(config.build(jax.random.key(1)), tokenizer, config)
    urchin.save(lm, "saved")
    shutil.copy(outside.__file__, "mine.py")
    Path("text.txt").write_text(TEXT + "\n")

    command = [sys.executable, "-m", "urchin", "score", "saved", "text.txt", "--json"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "'outside'" in refused.stderr
    assert "--import" in refused.stderr
    scored = json.loads(subprocess.run([*command, "--import", "mine"], capture_output=True, check=True).stdout)
    assert scored["bits_per_byte"] == pytest.approx(lm.score("text.txt").bits_per_byte, rel=1e-5)


def test_an_outside_architecture_is_an_arm_of_a_study(tmp_path, english_file):
    options = "--arms outside --budgets 2e8 --widths 4 --no-pilot --cell 0"
    main(["scaling", "run", "--data", str(english_file), "--out", str(tmp_path), *options.split()])
    (cell,) = (tmp_path / "cells").iterdir()
    assert type(urchin.load(cell).config) is outside.OutsideConfig


def test_a_model_that_its_config_does_not_build_is_not_stored_as_that_config(finished_run, tmp_path):
    lm = urchin.load(finished_run)
    edited = dataclasses.replace(lm, model=dataclasses.replace(lm.model, gain=3.0))
    for store in (urchin.save, urchin.export_huggingface):
        with pytest.raises(urchin.UrchinError, match=r"gain=3\.0"):
            store(edited, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_tutorial_runs_in_under_sixty_lines(tmp_path, english_file, blimp, monkeypatch, capsys):
    script = ROOT / "docs/examples/own_model.py"
    assert len(script.read_text().splitlines()) < 60
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script.name, str(english_file), str(blimp)])
    runpy.run_path(str(script), run_name="__main__")
    assert "BLiMP" in capsys.readouterr().out
    assert Path("raster.png").read_bytes().startswith(b"\x89PNG")
    assert [type(region.neuron).__name__ for region in urchin.load("quadratic-hf").model.regions] == ["Quadratic"] * 2
