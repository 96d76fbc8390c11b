import hashlib
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from urchin.data.corpus import Corpus
from urchin.data.tracks import TRACKS, mix
from urchin.errors import UrchinError

SMALL = TRACKS["strict-small"]
COMMIT = "a" * 40


def test_ten_epochs_end_at_the_last_checkpoint_with_dev_text_held_out():
    assert [len(track.milestones) for track in TRACKS.values()] == [19, 28, 28]
    steps = SMALL.milestone_steps(9_750_000, 3901, 39_010)
    assert (steps["chck_1M"], steps["chck_10M"], steps["chck_100M"]) == (390, 3901, 39_010)


def test_a_short_run_or_a_small_corpus_has_only_the_checkpoints_that_it_reaches():
    assert list(SMALL.milestone_steps(10_000_000, 1000, 250)) == ["chck_1M", "chck_2M"]
    assert SMALL.milestone_steps(500_000, 50, 250) == {"chck_1M": 100, "chck_2M": 200}


def test_going_past_the_budget_or_ten_epochs_is_named():
    assert SMALL.breaches(10_000_000, 10) == []
    words, epochs = SMALL.breaches(10_000_001, 10.5)
    assert "10,000,001 words" in words and "10.5 epochs" in epochs


def test_a_language_gets_its_share_times_its_premium(text_of):
    corpora = {
        language: Corpus.from_texts({"a": f"{language}\n" * 20_000}, language) for language in ("en", "nl", "zh")
    }
    mixed = mix(corpora, budget=30_000)
    assert [file.name for file in mixed.files] == ["en/a", "nl/a", "zh/a"]
    assert [text_of(mixed).count(language) for language in corpora] == pytest.approx([10_000, 10_516, 9359], rel=0.01)
    assert 29_700 < mixed.words <= 30_000
    short = mix(corpora, {"en": 9, "nl": 1, "zh": 0}, budget=100_000)
    assert [file.words for file in short.files] == pytest.approx([20_000, 10_000], rel=0.01)


@pytest.mark.parametrize("shares", [{"en": -1}, {"en": 0}, {"nl": 1}, {"en": float("nan")}])
def test_nonsense_shares_are_refused(shares):
    with pytest.raises(UrchinError, match="share"):
        mix({"en": Corpus.from_texts(["a"])}, shares)


class StandInHub(BaseHTTPRequestHandler):
    """The three requests of a snapshot download: a data set's record, its tree and a file."""

    def do_GET(self):
        parts = unquote(urlsplit(self.path).path).removeprefix("/api").split("/")[2:]
        files = self.server.datasets.get("/".join(parts[:2]))
        if files is None:
            return self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        if parts[2:3] == ["resolve"]:
            content = files["/".join(parts[4:])]
            if content is None:
                return self.answer(403, b"", {"X-Error-Code": "GatedRepo"})
            return self.answer(200, content, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(content).hexdigest()})
        if parts[2:3] == ["tree"]:
            record = [
                {"type": "file", "path": name, "size": len(data or b""), "oid": hashlib.sha1(data or b"").hexdigest()}
                for name, data in files.items()
            ]
        else:
            record = {"id": "/".join(parts[:2]), "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        return self.answer(200, json.dumps(record).encode(), {})

    do_HEAD = do_GET

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    """A Hub on the loopback interface. Its client reads settings on import, so it runs in a process of its own."""
    script = """
import sys
from urchin.data.tracks import TRACKS
from urchin.errors import UrchinError
for name in sys.argv[1:]:
    try:
        print({file.name: round(file.words) for file in TRACKS[name].official_corpus().files})
    except UrchinError as error:
        print(error)
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInHub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }

        def fetch(datasets, *tracks):
            server.datasets = {f"BabyLM-community/{name}": files for name, files in datasets.items()}
            command = [sys.executable, "-c", script, *tracks]
            return subprocess.check_output(command, env=environment, text=True, timeout=120).splitlines()

        yield fetch
        server.shutdown()


def shard(text, words):
    pq.write_table(pa.table({"text": [text], "num-tokens": [words]}), content := io.BytesIO())
    return {"data/train-0.parquet": content.getvalue()}


def test_official_corpora_download_and_then_need_no_hub(hub):
    english = {"childes.train.txt": b"one two three\n", "README.md": None}
    datasets = {"BabyLM-2026-Strict": english, "babylm-nld": shard("hallo", 105), "babylm-zho": shard("你好", 94)}
    mixed = {"en/childes.train.txt": 3, "nl/data/train-0.parquet": 100, "zh/data/train-0.parquet": 100}
    expected = [str({"childes.train.txt": 3}), str(mixed)]
    assert hub(datasets, "strict", "multilingual") == expected
    assert hub({}, "strict", "multilingual") == expected


def test_a_failed_download_names_the_ways_out_and_is_never_used_in_part(hub):
    gated, absent = hub({"BabyLM-2026-Strict": {"a.train.txt": b"a\n", "b.train.txt": None}}, "strict", "strict-small")
    [later] = hub({}, "strict")
    assert "gated" in gated and "no such repository" in absent
    assert all("--data" in message and "--demo" in message for message in (gated, absent, later))


def test_other_files_in_the_hubs_cache_stay_out_of_the_corpus(hub, tmp_path):
    snapshot = tmp_path / "hub/datasets--BabyLM-community--BabyLM-2026-Strict/snapshots" / COMMIT
    snapshot.mkdir(parents=True)
    (snapshot / "notes.txt").write_text("fetched by another program\n")
    assert hub({"BabyLM-2026-Strict": {"a.train.txt": b"a b\n"}}, "strict") == [str({"a.train.txt": 2})]
    assert (snapshot / "a.train.txt").exists()
