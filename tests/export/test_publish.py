"""The Hub's client reads its address when it is imported, so each use is a process of its own."""

import os
import subprocess
import sys
import threading

import pytest

from tests.analysis.untrained import make_run
from tests.export.model_hub import REPO, TOKEN, Hub
from urchin.export.huggingface import FILES

LOAD = f"""
import sys, equinox, pytest, urchin
for checkpoint in (None, "chck_1M"):
    assert equinox.tree_equal(urchin.load("{REPO}", checkpoint).model, urchin.load(sys.argv[1], checkpoint).model)
with pytest.raises(urchin.UrchinError, match="Cannot download"):
    urchin.load("{REPO}", "chck_9M")
"""
REFUSED = f"""
import os, pathlib, sys, pytest, urchin
from urchin.export.publish import push
for token, repo, message in [
    ("{TOKEN}", "{REPO}", "chck_9M of another run"),
    ("{TOKEN}", "model", "OWNER/NAME"),
    ("expired", "{REPO}", "local files are intact"),
    ("", "{REPO}", "needs a token"),
]:
    os.environ["HF_TOKEN"] = token
    with pytest.raises(urchin.UrchinError, match=message):
        push(pathlib.Path(sys.argv[1]), repo)
"""


@pytest.fixture
def hub():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def python(hub, tmp_path):
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    settings |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "HF_TOKEN": TOKEN, "no_proxy": "127.0.0.1"}
    settings |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
    return lambda *arguments: subprocess.run([sys.executable, *arguments], env=settings, cwd=tmp_path, check=True)


def test_only_push_sends_each_checkpoint_to_its_branch_and_load_gets_them_back(hub, python, tmp_path):
    run, model = make_run(tmp_path / "run", checkpoints=["chck_1M"]), tmp_path / "entry/model"
    (tmp_path / "data/full_eval").mkdir(parents=True)
    submit = ["-m", "urchin", "submit", "run", "--data", "data", "--out", "entry", "--no-finetune"]
    python(*submit)
    assert hub.branches == {}

    (model / "README.md").write_text("An edited card.")
    (model / "private notes.txt").touch()
    python(*submit, "--push", REPO)
    folders = {"main": model, "chck_1M": model / "chck_1M"}
    assert hub.branches == {name: {file: (at / file).read_bytes() for file in FILES} for name, at in folders.items()}
    assert hub.branches["main"]["README.md"] == b"An edited card."
    python("-c", LOAD, run.path)


def test_a_push_that_is_refused_changes_nothing(hub, python, exported):
    hub.branches |= {"main": {}, "chck_9M": {}}
    python("-c", REFUSED, exported)
    assert hub.branches == {"main": {}, "chck_9M": {}}
