"""Fetch the official evaluation data, and prepare EWoK and GlobalPIQA as the official scripts do."""

import re
import urllib.request
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec

from urchin.data import hub
from urchin.data.atomic import write_atomically
from urchin.data.tables import read_table
from urchin.data.text_files import read_lines
from urchin.errors import UrchinError

EVALUATION_SET = "BabyLM-community/BabyLM-2026-Strict-Evals"
EWOK_SET = "ewok-core/ewok-core-1.0"
EWOK_WORDS = (
    "https://raw.githubusercontent.com/babylm-org/babylm-eval/3d57ddc/strict/evaluation_pipeline/ewok/vocab.txt"
)
_SUITES = ("full_eval", "fast_eval")
_EXCHANGED = {"Context1": "Context2", "Context2": "Context1", "Target1": "Target2", "Target2": "Target1"}

Files = dict[str, bytes]
"""Content by path under the data folder."""


def download_evaluation_data(data: str | Path, ewok_words: Path | None = None) -> dict[str, str]:
    """Fill `data` with `full_eval/` and `fast_eval/`. A file that is already there is left as it is.

    Args:
        data: The folder to fill.
        ewok_words: A copy of the official pipeline's `ewok/vocab.txt`, which is otherwise downloaded.

    Returns:
        Why each part that failed did so. The other parts are in place.
    """
    parts = {
        "the main set": _main_set,
        "EWoK": lambda: _ewok(ewok_words),
        "GlobalPIQA parallel": lambda: _global_piqa("parallel"),
        "GlobalPIQA non-parallel": lambda: _global_piqa("nonparallel"),
    }
    failures = {}
    for part, fetch in parts.items():
        try:
            files = fetch()
        except UrchinError as error:
            failures[part] = str(error)
            continue
        for name, content in files.items():
            if not Path(data, name).exists():
                write_atomically(Path(data, name), content)
    return failures


def prepare_ewok(rows: Iterable[Mapping[str, Any]], words: set[str]) -> Files:
    """Each item whose words are all in `words`, followed by itself with its contexts and its targets exchanged."""
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    # NLTK's `word_tokenize`, less the list of abbreviations that it would download.
    sentences, split = PunktSentenceTokenizer().tokenize, NLTKWordTokenizer().tokenize
    domains = defaultdict(list)
    for row in rows:
        if all(words.issuperset(split(text)) for name in _EXCHANGED for text in sentences(row[name].lower())):
            domains[row["Domain"]] += [row, {**row, **{name: row[other] for name, other in _EXCHANGED.items()}}]
    return {f"full_eval/ewok_filtered/{Path(name).name}.jsonl": _json_lines(kept) for name, kept in domains.items()}


def _main_set() -> Files:
    files = hub.download(EVALUATION_SET, [f"*{suite}/*" for suite in _SUITES])
    inside = re.compile(rf"(?:^|/)((?:{'|'.join(_SUITES)})/.*)")
    return {found[1]: file.read_bytes() for name, file in files.items() if (found := inside.search(name))}


def _ewok(words_file: Path | None) -> Files:
    rows = _rows(EWOK_SET, ["*test*.parquet"], ["Domain", *_EXCHANGED])
    try:
        if words_file is None:
            with urllib.request.urlopen(EWOK_WORDS, timeout=20) as response:
                lines = response.read().decode().splitlines()
        else:
            lines = list(read_lines(words_file))
    except OSError as error:
        raise UrchinError(f"Cannot download {EWOK_WORDS}: {error}. Give a copy with --ewok-words FILE.") from error
    files = prepare_ewok(rows, set(map(str.strip, lines)))
    if not files:
        raise UrchinError(f"{words_file or EWOK_WORDS} keeps no EWoK item. Give the official list, a word a line.")
    return files


def _global_piqa(part: str) -> Files:
    patterns = ["*eng_latn.tsv", "*eng_latn.parquet", "*eng_latn/test*.parquet"]
    rows = _rows(f"mrlbenchmarks/global-piqa-{part}", patterns, ["example_id", "prompt", "solution0", "label"])
    content = _json_lines({**row, "label": int(row["label"])} for row in rows)
    return {f"{suite}/global_piqa_{part}/eng_latn.jsonl": content for suite in _SUITES}


def _rows(repo_id: str, patterns: list[str], required: list[str]) -> list[dict[str, Any]]:
    """The rows of the files that match the first of `patterns` that any file does."""
    import pyarrow.parquet

    files = hub.download(repo_id, patterns)
    matches = ([file for name, file in files.items() if fnmatchcase(name, pattern)] for pattern in patterns)
    rows = []
    for file in next(filter(None, matches)):
        rows += pyarrow.parquet.read_table(file).to_pylist() if file.suffix == ".parquet" else read_table(file).rows
    if absent := [name for name in required if not rows or name not in rows[0]]:
        raise UrchinError(f"{repo_id} no longer has `{absent[0]}`. Prepare it with the official pipeline's script.")
    return rows


def _json_lines(rows: Iterable[Mapping[str, Any]]) -> bytes:
    return msgspec.json.Encoder().encode_lines(rows)
