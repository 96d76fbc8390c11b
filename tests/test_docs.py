"""Every example in the README and the docs: Python blocks run, and commands parse."""

import re
import runpy
import shlex
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from urchin.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(rf"^( *)```{language}\n(.*?)^\1```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(code) for _, code in found]


def commands(page):
    for block in blocks(page, "sh"):
        for line in re.split(r"\n|&&", block.replace("\\\n", " ")):
            words = [word.removeprefix(".venv/bin/") for word in shlex.split(line.replace("$seed", "0"), comments=True)]
            if words[:1] == ["urchin"] or (words[:1] == ["python"] and words[1].startswith("recipes/")):
                yield words


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_examples_run(page, tmp_path, monkeypatch, finished_run, english_file):
    shutil.copytree(finished_run, tmp_path / "runs" / "demo")
    shutil.copy(english_file, tmp_path / "corpus.txt")
    pairs = tmp_path / "evaluation_data/full_eval/blimp_filtered/a.jsonl"
    pairs.parent.mkdir(parents=True)
    pairs.write_text('{"sentence_good": "a cat", "sentence_bad": "cat a"}')
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))], ids=lambda page: page.name)
def test_the_commands_parse(page, monkeypatch):
    parsed = []
    monkeypatch.setattr("urchin.cli._execute", lambda command, modules: parsed.append(command))
    for words in commands(page):
        monkeypatch.setattr(sys, "argv", words[words[0] == "python" :])
        main() if words[0] == "urchin" else runpy.run_path(str(ROOT / words[1]), run_name="__main__")
    assert len(parsed) == len(list(commands(page)))
