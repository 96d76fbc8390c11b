import json

import pytest

from urchin.cli import main


@pytest.fixture
def command(capsys, monkeypatch):
    """Run `urchin scaling ... --json` in this process, and return its object."""
    monkeypatch.setattr("urchin.cli._execute", lambda command, modules: command())  # errors stay exceptions

    def run(*words):
        capsys.readouterr()
        main(["scaling", *map(str, words), "--json"])
        return json.loads(capsys.readouterr().out)

    return run
