import argparse
import json

import pytest

from urchin.cli.commands import scaling


@pytest.fixture
def command(capsys):
    """Run `urchin scaling ... --json` in this process, and return its object."""

    def run(*words):
        parser = argparse.ArgumentParser()
        scaling.add_arguments(parser)
        capsys.readouterr()
        scaling.run(parser.parse_args([*map(str, words), "--json"]))
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def few_starts(monkeypatch):
    """Every fiftieth start, which is plenty for a surface without noise."""
    from urchin.scaling import surface

    monkeypatch.setattr(surface, "STARTS", surface.STARTS[7::49])
