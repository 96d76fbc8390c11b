"""Runs that 0.1.0 left interrupted, one for each preset, with its scores before and after it finished them."""

import json
import zipfile
from pathlib import Path

import pytest

import urchin
from urchin.data.corpus import Corpus

STORED = Path(__file__).with_name("stored")
EXPECTED = json.loads((STORED / "presets-1.json").read_text())
LICENCE = (Path(__file__).parents[2] / "LICENSE").read_text()
TEXT = "The Work and the License."


@pytest.mark.parametrize("preset", EXPECTED)
def test_it_opens_with_the_same_scores_and_the_same_call_finishes_it(preset, tmp_path):
    zipfile.ZipFile(STORED / "presets-1.zip").extractall(tmp_path)
    expected, run = EXPECTED[preset], tmp_path / preset
    assert urchin.load(run, "step_3").surprisal(TEXT).bits.sum() == pytest.approx(expected["step_3"], rel=1e-5)

    text = Corpus.from_texts([LICENCE, LICENCE[:4000]])  # its repeats would be cut from a new run
    lm = urchin.pretrain(urchin.PRESETS[preset].with_settings(expected["settings"]), text, out=run)
    assert [row["step"] for row in lm.run.metrics()] == [1, 2, 3, 4, 5, 6]
    moved = abs(expected["final"] - expected["step_3"])
    # The flagship's parts now draw their own negative samples, and the stacks round all their products.
    assert lm.surprisal(TEXT).bits.sum() == pytest.approx(expected["final"], abs=moved / 5)
