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
theirs, ours = urchin.load("hf://{REPO}"), urchin.load(sys.argv[1])
assert equinox.tree_equal(theirs.model, ours.model)
assert equinox.tree_equal(theirs.checkpoints["chck_1M"]().model, ours.checkpoints["chck_1M"]().model)
with pytest.raises(urchin.UrchinError, match="Cannot download {REPO} at chck_9M"):
    urchin.load("hf://{REPO}", "chck_9M")
with pytest.raises(urchin.UrchinError, match="is not a folder.*hf://"):
    urchin.load("{REPO}")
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
TROUBLED = f"""
import pathlib, sys, pytest, urchin
from urchin.data import hub
from urchin.export.publish import push
waits = []
hub.time = type("Clock", (), dict(sleep=waits.append))
hub.ask.__defaults__ = (0.2,)
with pytest.raises(urchin.UrchinError, match="timed out"):
    push(pathlib.Path(sys.argv[1]), "{REPO}")
hub.ask.__defaults__ = (hub.TIMEOUT,)
push(pathlib.Path(sys.argv[1]), "hf://{REPO}")
assert waits == [1, 1, 2, 4, 1], waits
assert len(hub.download("{REPO}", repo_type="model")) == {len(FILES)}
"""


@pytest.fixture
def hub():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.closing.set()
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


def test_a_busy_hub_is_asked_again_a_silent_one_is_given_up_and_every_page_of_files_is_read(hub, python, exported):
    hub.troubles = {"commit/chck_1M": [429, 503, 429], "branch/chck_2M": [429], "repos/create": ["silence"] * 2}
    python("-c", TROUBLED, exported)
    assert {name: len(files) for name, files in hub.branches.items()} == dict.fromkeys(
        ["main", "chck_1M", "chck_2M"], len(FILES)
    )
