import pkgutil
import sys
from pathlib import Path

import pytest
from cyclopts import App

import urchin
from urchin.cli import commands, main, run_command
from urchin.cli.training import TrainingOptions

COMMANDS = [found.name for found in pkgutil.walk_packages(commands.__path__, "urchin.cli.commands.") if not found.ispkg]


@pytest.fixture
def parse(monkeypatch):
    def parsed(*words):
        found = []
        monkeypatch.setattr("urchin.cli._execute", lambda command, modules: found.append((command, modules)))
        main(words)
        return found[0][0].args, found[0][0].keywords, list(found[0][1])

    return parsed


def test_lists_counts_and_settings(parse):
    args, options, _ = parse("eval", "hf://a/b", "--pairs", "a", "[b]", "--tasks", "x, y", "--json")
    assert args == ("hf://a/b",)
    assert options == {"pairs": [Path("a"), Path("[b]")], "tasks": ["x", "y"], "json": True}
    words = ["--tokens", "1", "--set", "a.b=[1,2]", "--tokens", "3e6", "--set=c=x=y", "--set", "d={}", "--demo"]
    assert parse("train", *words)[1]["training"] == TrainingOptions(
        tokens=3_000_000, settings={"a.b": [1, 2], "c": "x=y", "d": {}}
    )
    assert parse("multilingual", "train", "--shares", "en=2,NL=1")[1]["shares"] == {"en": 2, "nl": 1}
    assert parse("scaling", "plan", "--budgets", "1e12,1e13")[1]["options"].budgets == [1e12, 1e13]


@pytest.mark.parametrize("text", ["None", "null", "- a list", "-5 degrees", "[1, 2]", '{"a": 1}', "", "train", "@me"])
def test_a_users_text_stays_text(parse, text):
    assert parse("inspect", "run", "--text", text)[1]["text"] == text
    assert parse("generate", "run", "--prompt", text)[1]["prompt"] == text
    assert parse("classify", "run", "rte", text, "b", "--json")[0][2] == [text, "b"]


def test_imports_stand_anywhere(parse):
    words = ["--import", "a", "scaling", "--import", "b", "fit", "--import=c", "runs.csv", "--import", "d.py"]
    assert parse(*words) == ((Path("runs.csv"),), {}, ["a", "b", "c", "d.py"])
    assert parse("classify", "run", "rte", "text", "--import", "a") == (("run", "rte", ["text"]), {}, ["a"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Name a command"),
        ("scaling", "Name a command"),
        ("trian", "trian"),
        ("score run", "PATH"),
        ("train --dmeo", "--dmeo"),
        ("train --set x", "NAME=VALUE"),
        ("train --set a=1 b=2", "b=2"),
        ("train --import", "--import"),
        ("eval run --pairs", "--pairs"),
        ("eval run --tasks ,", "at least one"),
        ("classify run rte text --jsn", "--jsn"),
        ("export run --to onnx --out x", "onnx"),
    ],
)
def test_a_line_that_does_not_parse_ends_in_one_line_and_status_2(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith("error: ")
    assert message in said


@pytest.mark.parametrize("module", COMMANDS)
def test_help_explains_every_option(module, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*module.split(".")[3:], "--help"])
    assert "--import" in capsys.readouterr().out
    arguments = App(default_command=sys.modules[module].main).assemble_argument_collection(parse_docstring=True)
    assert not [argument.name for argument in arguments if argument.show and not argument.parameter.help]


@pytest.mark.parametrize("name", ["my_presets", "my_presets.py", "./my_presets.py"])
def test_an_imported_module_can_add_a_preset(name, tmp_path, monkeypatch):
    (tmp_path / "my_presets.py").write_text("import urchin\nurchin.PRESETS['mine'] = urchin.TrainConfig(length=7)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    found = []

    def recipe(*, training: TrainingOptions = TrainingOptions()):
        found.append(training.config())

    run_command(recipe, ["--preset", "mine", "--import", name, "--seed", "3"])
    del sys.modules["my_presets"], urchin.PRESETS["mine"]
    assert (found[0].length, found[0].seed) == (7, 3)


@pytest.mark.parametrize(("name", "message"), [("absent.py", "no such module"), ("json.py", "another name")])
def test_a_module_that_cannot_be_imported_is_named(name, message, tmp_path, monkeypatch, capsys):
    (tmp_path / "json.py").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(SystemExit, match="1"):
        run_command(lambda: None, ["--import", name])
    assert message in capsys.readouterr().err
