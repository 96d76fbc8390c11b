import json
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import urchin
from urchin.cli import main

ROOT = Path(__file__).parents[2]


def modules_after(code):
    program = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stderr.split()
    )


def test_the_recipe_trains_with_the_papers_method_and_leaves_its_files(
    tmp_path, english_file, tiny_settings, monkeypatch
):
    settings = [f"--set={name}={value}" for name, value in tiny_settings.items()]
    options = ["--data", english_file, "--dev", english_file, "--out", tmp_path, "--preset", "paper", "--tokens", "1e3"]
    monkeypatch.setattr(sys, "argv", ["recipe", *map(str, options), *settings])
    runpy.run_path(str(ROOT / "recipes/babylm_strict.py"), run_name="__main__")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["tokens"] == 1024
    assert summary["dev_bits_per_byte"] == urchin.load(tmp_path).score(english_file).bits_per_byte
    assert "<html" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_score_prints_one_json_object(finished_run, english_file, capsys):
    main(["score", str(finished_run), str(english_file), "--mode", "parallel", "--json"])
    printed, expected = json.loads(capsys.readouterr().out), urchin.load(finished_run).score(english_file)
    assert printed["bits_per_byte"] == pytest.approx(expected.bits_per_byte, rel=1e-5)
    assert printed["tokens"] == expected.tokens
    assert printed["sweeps"] > 1


def test_generate_prints_the_prompt_and_its_continuation(finished_run, capsys):
    main(["generate", str(finished_run), "--prompt", "A name", "--tokens", "70", "--seed", "4", "--top-p", "0.9"])
    assert capsys.readouterr().out == f"A name{urchin.load(finished_run).generate('A name', 70, seed=4, top_p=0.9)}\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --data nowhere", "nowhere"),
        ("train --demo --epochs nan", "not a number above zero"),
        ("train --demo --tokens 1.5", "not a whole number"),
        ("train --demo --seed -1", "from 0"),
        ("train --demo --set model.regon.neurons=3", "unknown field `model.regon`"),
        ("train --demo --set optimiser.rate=-1", "optimiser.rate"),
        ("train --demo --set model.cells=3", "cells"),
        ("train --demo --set optimiser.beta2=1", "optimiser.beta2"),
        ("train --demo --set objective.draws=100000", "objective.draws"),
        ("train --demo --set objective.rate_band=[0.9,0.1]", "lower rate first"),
        ("train --demo --preset flagship --set model.inhibitory=1", "excitatory"),
        ("score RUN x.txt --sweeps 1e12", "at most"),
        ("train --demo --devices 99", "99 devices"),
        ("train --demo --eval-data nowhere", "nowhere"),
        ("train --demo --tokenizer nowhere.json", "nowhere.json"),
        ("score nowhere x.txt", "nowhere is not a run"),
        ("score RUN nowhere.txt", "nowhere.txt"),
        ("generate RUN --checkpoint chck_7M", "no checkpoint chck_7M"),
        ("generate RUN --top-p 0", "top-p"),
    ],
)
def test_a_mistake_ends_in_a_message(command, message, finished_run, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as ended:
        main([str(finished_run) if word == "RUN" else word for word in command.split()])
    assert ended.value.code
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not any(tmp_path.iterdir())


def test_help_needs_no_jax_and_generating_needs_no_training_libraries(finished_run):
    assert not modules_after("from urchin.cli import main; main(['--help'])") & {"jax", "numpy"}
    loaded = modules_after(f"from urchin.cli import main; main(['generate', {str(finished_run)!r}])")
    assert "jax" in loaded
    assert not loaded & {"torch", "grain", "matplotlib", "pandas", "pyarrow", "orbax", "optax", "huggingface_hub"}


def test_every_top_level_name_exists():
    assert all(getattr(urchin, name) is not None for name in urchin.__all__)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--mode=fused", "sees no GPU"),
        ("--set=model.region.neurons=9000000", "Out of memory"),
        ("--tokens=1e30", "fewer tokens"),
    ],
)
def test_what_this_machine_cannot_do_ends_in_a_message(option, message, english_file, tmp_path, capsys):
    if jax.default_backend() != "cpu":
        pytest.skip("this is about a CPU")
    with pytest.raises(SystemExit):
        main(["train", "--data", str(english_file), "--out", str(tmp_path), "--set=model.vocab_size=400", option])
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_surprisal_overwrites_only_a_table(own_run, english_file, capsys):
    before = (own_run / "model.safetensors").read_bytes()
    with pytest.raises(SystemExit):
        main(["surprisal", str(own_run), str(english_file), "--out", str(own_run / "model.safetensors")])
    assert "urchin did not write it" in capsys.readouterr().err
    assert (own_run / "model.safetensors").read_bytes() == before
