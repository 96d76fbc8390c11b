import json
import os
import subprocess
import sys
import threading
from collections import defaultdict
from http.server import ThreadingHTTPServer
from itertools import takewhile

import pandas as pd

from tests.data.test_tracks import StandInHub
from tests.evaluation.conftest import read_task
from urchin.babylm import MULTILINGUAL
from urchin.babylm.download import EVALUATION_SET, EWOK_SET, prepare_ewok

PIPELINE = "babylm-org/babylm-eval/3d57ddc"
KEPT = {
    "Domain": "pets",
    "Context1": "Ann's cat sat. It slept.",
    "Context2": "Ann's dog sat.",
    "Target1": "It purrs.",
    "Target2": "It doesn't.",
}
EWOK = [KEPT, KEPT | {"Target2": "It barks."}]
WORDS = ["ann", "'s", "cat", "dog", "sat", ".", "it", "slept", "purrs", "does", "n't"]


class GatingHub(StandInHub):
    """It also answers whether the user may read a data set. One whose files are all withheld is closed to them."""

    def do_GET(self):
        files = self.server.datasets.get(self.path.removeprefix("/api/datasets/").removesuffix("/auth-check"), {})
        if self.path.endswith("/auth-check") and files and not any(files.values()):
            return self.answer(403, b"", {"X-Error-Code": "GatedRepo"})
        return super().do_GET()


def named_first(ended):
    """The data sets that the command calls gated before it says anything else."""
    advice, *lines = ended.stderr.splitlines()
    assert "gated" in advice
    return [line.partition("/datasets/")[2] for line in takewhile(lambda line: line.startswith("  https"), lines)]


def download(datasets, folder, *command):
    """Runs the command against a stand-in for the Hub, whose data set git/hub stands in for GitHub."""
    # The Hub's client reads its settings on import, so it runs in a process of its own.
    script = """
import os, urchin.cli, urchin.babylm.download as download
download.GITHUB = os.environ["HF_ENDPOINT"] + "/datasets/git/hub/resolve/main"
urchin.cli.main()
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), GatingHub) as server:
        server.datasets = datasets
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(folder / "hub"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        arguments = [sys.executable, "-c", script, *command, "--download", "--data", folder / "data"]
        ended = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=False)
        server.shutdown()
    return ended


def card(configs):
    listed = [
        {"config_name": name, "data_files": [{"split": split, "path": path} for split, path in splits.items()]}
        for name, splits in configs.items()
    ]
    return f"---\n{json.dumps({'configs': listed})}\n---\n".encode()


def test_the_multilingual_download_takes_the_official_parts_and_checks_their_sizes(tmp_path):
    def parquet(count, **row):
        return pd.DataFrame([row] * count).to_parquet()

    pair, story = {"sentence_good": "a", "sentence_bad": "b"}, {"prompt": "a", "choices": ["b", "c"], "label": 1}
    datasets = {
        "aialt/MuBench": {
            "README.md": card({"WinoGrandeDataset_lighteval_nl": {"validation": "w/0-*", "test": "w/1-*"}}),
            "w/0-0.parquet": parquet(5, **story),
            "w/1-0.parquet": parquet(1213, **story),
        },
        "juletxara/blimp-nl": {
            "README.md": card({name: {"train": f"{name}/train-*"} for name in ("passive", "r_words")}),
            "passive/train-0.parquet": parquet(400, **pair),
            "r_words/train-0.parquet": parquet(200, **pair),
        },
        "fpadovani/xcomps-dataset": {
            "data/comps_zh.parquet": parquet(14_368, acceptable_sent="a", unacceptable_sent="b"),
            "data/comps_de.parquet": parquet(1, acceptable_sent="a", unacceptable_sent="b"),
        },
        "chinese-babylm-org/hanzi-pinyin": {"items.jsonl": (json.dumps(pair) + "\n").encode() * 2000},
        "chinese-babylm-org/hanzi-structure": {"items.jsonl": None},
        "git/hub": defaultdict(lambda: b"content"),
    }
    ended, data = download(datasets, tmp_path, "multilingual", "eval"), tmp_path / "data"
    failures = dict(line.split(": ", 1) for line in ended.stderr.splitlines() if ": " in line)
    for name in ("winogrande_nl_mubench", "xcomps_zh", "hanzi_pinyin"):
        assert name not in failures and len(MULTILINGUAL[name].read(data).items) == MULTILINGUAL[name].size
    assert "600 readable items, and the official set 9,000" in failures["blimp_nl"]
    assert {item.group for item in MULTILINGUAL["blimp_nl"].read(data).items} == {"passive", "r_words"}
    assert named_first(ended) == ["chinese-babylm-org/hanzi-structure"]
    assert "gated" in failures["hanzi_structure"] and "no longer has the split" in failures["xcomps_nl"]
    assert len(MULTILINGUAL["meco_l2_zh"].files(data)) == 3
    assert (len(list(data.glob("multilingual/finetune/**/*.jsonl"))), len(list(data.rglob("*.conllu")))) == (44, 9)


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
        "git/hub": {f"{PIPELINE}/strict/evaluation_pipeline/ewok/vocab.txt": "\n".join(WORDS).encode()},
    }
    data = tmp_path / "data"
    (data / names[1]).parent.mkdir(parents=True)
    (data / names[1]).write_bytes(pair * 2)
    ended = download(datasets, tmp_path, "eval")
    assert ended.returncode == 1
    assert named_first(ended) == ["mrlbenchmarks/global-piqa-nonparallel"]
    assert "GlobalPIQA non-parallel: Cannot download" in ended.stderr and "gated" in ended.stderr
    assert [len(read_task(data, "blimp", fast).items) for fast in (False, True)] == [3, 1]
    assert len(read_task(data, "ewok").items) == 2
    (item,) = read_task(data, "global_piqa_parallel", fast=True).items
    assert item.candidates[item.answer].text == "Pick None"
