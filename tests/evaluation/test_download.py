import json
import os
import subprocess
import sys
import threading
from http.server import ThreadingHTTPServer

import pandas as pd

from tests.data.test_tracks import StandInHub
from tests.evaluation.conftest import read_task
from urchin.babylm.download import EVALUATION_SET, EWOK_SET, prepare_ewok

KEPT = {
    "Domain": "pets",
    "Context1": "Ann's cat sat. It slept.",
    "Context2": "Ann's dog sat.",
    "Target1": "It purrs.",
    "Target2": "It doesn't.",
}
EWOK = [KEPT, KEPT | {"Target2": "It barks."}]
WORDS = ["ann", "'s", "cat", "dog", "sat", ".", "it", "slept", "purrs", "does", "n't"]


def test_ewok_keeps_items_of_known_words_and_stores_each_both_ways():
    files = prepare_ewok(EWOK, set(WORDS))
    first, second = map(json.loads, files["full_eval/ewok_filtered/pets.jsonl"].splitlines())
    assert first == KEPT
    assert list(second.values()) == ["pets", *(KEPT[name] for name in ("Context2", "Context1", "Target2", "Target1"))]


def test_the_download_fills_what_it_can_keeps_what_is_there_and_names_the_rest(tmp_path):
    pair = b'{"sentence_good": "a", "sentence_bad": "b"}\n'
    names = ["full_eval/blimp_filtered/a.jsonl", "full_eval/blimp_filtered/mine.jsonl", "fast_eval/blimp_fast/a.jsonl"]
    piqa = b"example_id\tprompt\tsolution0\tsolution1\tsolution2\tsolution3\tlabel\np0\tPick\ta\tb\tc\tNone\t3\n"
    datasets = {
        EVALUATION_SET: {f"evaluation_data/{name}": pair for name in names} | {"README.md": None},
        EWOK_SET: {"data/test/ewok.parquet": pd.DataFrame(EWOK).to_parquet()},
        "mrlbenchmarks/global-piqa-parallel": {"data/parallel_eng_latn.tsv": piqa, "data/parallel_nld_latn.tsv": None},
        "mrlbenchmarks/global-piqa-nonparallel": {"data/nonparallel_eng_latn.tsv": None},
        "word/list": {"vocab.txt": "\n".join(WORDS).encode()},
    }
    data = tmp_path / "data"
    (data / names[1]).parent.mkdir(parents=True)
    (data / names[1]).write_bytes(pair * 2)
    # The Hub's client reads its settings on import, so it runs in a process of its own.
    script = """
import os, urchin.cli, urchin.babylm.download as download
download.EWOK_WORDS = os.environ["HF_ENDPOINT"] + "/datasets/word/list/resolve/main/vocab.txt"
urchin.cli.main()
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInHub) as server:
        server.datasets = datasets
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", script, "eval", "--download", "--data", data]
        ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        server.shutdown()
    assert ended.returncode == 1
    assert "GlobalPIQA non-parallel: Cannot download" in ended.stderr and "gated" in ended.stderr
    assert [len(read_task(data, "blimp", fast).items) for fast in (False, True)] == [3, 1]
    assert len(read_task(data, "ewok").items) == 2
    (item,) = read_task(data, "global_piqa_parallel", fast=True).items
    assert item.candidates[item.answer].text == "Pick None"
