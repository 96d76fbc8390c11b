"""Fetch the official evaluation data, and prepare it as the official scripts do."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from urchin.babylm.gated import name_gated
from urchin.babylm.harness import HarnessRanking
from urchin.babylm.multilingual import MULTILINGUAL, Meco
from urchin.babylm.supervised import SIZES, TREEBANK_PARTS, TREEBANKS
from urchin.data import hub
from urchin.data.atomic import write_atomically
from urchin.data.tables import read_table
from urchin.data.text_files import read_lines
from urchin.errors import UrchinError

EVALUATION_SET = "BabyLM-community/BabyLM-2026-Strict-Evals"
EWOK_SET = "ewok-core/ewok-core-1.0"
PIQA_SETS = {part: f"mrlbenchmarks/global-piqa-{part}" for part in ("parallel", "nonparallel")}
GITHUB = "https://raw.githubusercontent.com"
_PIPELINE = "babylm-org/babylm-eval/3d57ddc"
_TREEBANK_REPOSITORIES = {"en": "UD_English-EWT", "nl": "UD_Dutch-Alpino", "zh": "UD_Chinese-GSDSimp"}
_FORMATS = (".parquet", ".jsonl", ".json", ".csv", ".tsv")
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
    name_gated([EVALUATION_SET, EWOK_SET, *PIQA_SETS.values()])
    parts = {
        "the main set": _main_set,
        "EWoK": lambda: _ewok(ewok_words),
        "GlobalPIQA parallel": lambda: _global_piqa("parallel"),
        "GlobalPIQA non-parallel": lambda: _global_piqa("nonparallel"),
    }
    return _fill(Path(data).expanduser(), parts)


def download_multilingual_data(data: str | Path) -> dict[str, str]:
    """`download_evaluation_data` for the Multilingual suite. A task of another size than the official is a failure."""
    folder = Path(data).expanduser()
    rankings = [task for task in MULTILINGUAL.tasks if isinstance(task, HarnessRanking)]
    lacking = [task for task in rankings if _size(task, folder) != task.size]
    meco = {
        f"{task.folder}/{name}" for task in MULTILINGUAL.tasks if isinstance(task, Meco) for name in task.file_names
    }
    supervised = [
        f"multilingual/finetune/data/multilingual/{name[-2:]}/{name[:-3]}/{name}.{part}.jsonl"
        for name in SIZES
        for part in ("train", "valid")
    ]
    sources = {name: f"{_PIPELINE}/{name}" for name in (*sorted(meco), *supervised)}
    for language, repository in _TREEBANK_REPOSITORIES.items():
        for name in (f"{TREEBANKS[language]}-ud-{part}.conllu" for part in TREEBANK_PARTS):
            sources[f"multilingual/ud/{name}"] = f"UniversalDependencies/{repository}/r2.18/{name}"
    name_gated(task.repository for task in lacking)
    failures = _fill(folder, {task.name: partial(_harness_task, task) for task in lacking})
    for task in lacking:
        if task.name not in failures and (size := _size(task, folder)) != task.size:
            failures[task.name] = f"{task.folder}/ has {size:,} readable items, and the official set {task.size:,}."
    try:
        for name, source in sources.items():
            if not (folder / name).exists():
                write_atomically(folder / name, _from_github(source, "Try again later."))
    except UrchinError as error:
        failures["MECO, fine-tuning and tagging"] = str(error)
    return failures


def _fill(data: Path, parts: Mapping[str, Callable[[], Files]]) -> dict[str, str]:
    failures = {}
    for part, fetch in parts.items():
        try:
            files = fetch()
        except UrchinError as error:
            failures[part] = str(error)
            continue
        for name, content in files.items():
            if not (data / name).exists():
                write_atomically(data / name, content)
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
    rows = _rows(EWOK_SET, hub.download(EWOK_SET, ["*test*.parquet"]).values(), ["Domain", *_EXCHANGED])
    source = f"{_PIPELINE}/strict/evaluation_pipeline/ewok/vocab.txt"
    if words_file is None:
        lines = _from_github(source, "Give a copy with --ewok-words FILE.").decode().splitlines()
    else:
        lines = read_lines(words_file)
    files = prepare_ewok(rows, set(map(str.strip, lines)))
    if not files:
        raise UrchinError(f"{words_file or source} keeps no EWoK item. Give the official list, a word a line.")
    return files


def _global_piqa(part: str) -> Files:
    repo_id = PIQA_SETS[part]
    files = _split_files(repo_id, "eng_latn", "test")["eng_latn"]
    rows = _rows(repo_id, files, ["example_id", "prompt", "solution0", "label"])
    content = _json_lines({**row, "label": int(row["label"])} for row in rows)
    return {f"{suite}/global_piqa_{part}/eng_latn.jsonl": content for suite in _SUITES}


def _harness_task(task: HarnessRanking) -> Files:
    prepared = {}
    for config, files in _split_files(task.repository, task.config, task.split).items():
        name = Path(config).name if task.config is None else task.split
        prepared[f"{task.folder}/{name}.jsonl"] = _json_lines(_rows(task.repository, files))
    return prepared


def _size(task: HarnessRanking, data: Path) -> int:
    with contextlib.suppress(UrchinError):
        return len(task.read(data).items)
    return 0


def _split_files(repo_id: str, config: str | None, split: str) -> dict[str, list[Path]]:
    """A split's files for one configuration, or for each: by the data set's card, or else by their names."""
    listed = _card_patterns(repo_id, split)
    if config is None:
        listed = {name: patterns for name, patterns in listed.items() if name not in ("default", "all")}
    elif config in listed:
        listed = {config: listed[config]}
    else:
        listed = {}
    if listed:
        files = hub.download(repo_id, [pattern for patterns in listed.values() for pattern in patterns])
        return {
            name: [file for path, file in files.items() if any(fnmatchcase(path, pattern) for pattern in patterns)]
            for name, patterns in listed.items()
        }
    stem = "*" if config in (None, "default") else f"*{config}*"
    files = hub.download(repo_id, [stem + suffix for suffix in _FORMATS])
    if config is None:
        return {Path(path).stem: [file] for path, file in files.items()}
    named = [file for path, file in files.items() if split in path]
    if not named and split not in ("train", "test"):
        raise UrchinError(f"{repo_id} no longer has the split {split}. Prepare it with the official pipeline.")
    return {config: named or list(files.values())}


def _card_patterns(repo_id: str, split: str) -> dict[str, list[str]]:
    """The files of a split in each configuration, by `configs` in the card's metadata."""
    from huggingface_hub import metadata_load

    try:
        metadata = metadata_load(hub.download(repo_id, ["README.md"])["README.md"]) or {}
    except UrchinError:
        return {}  # A repository need have no card. Any other cause shows when its data is asked for.
    found = defaultdict(list)
    for config in metadata.get("configs", ()):
        for entry in _listed(config.get("data_files", [])):
            own, paths = (entry["split"], entry["path"]) if isinstance(entry, dict) else ("train", entry)
            if own == split:
                found[config["config_name"]] += [path.replace("**/", "*") for path in _listed(paths)]
    return found


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _from_github(source: str, remedy: str) -> bytes:
    from huggingface_hub import get_session

    def fetch() -> bytes:
        response = get_session().get(f"{GITHUB}/{source}")
        response.raise_for_status()
        return response.content

    try:
        return hub.ask(fetch)  # GitHub limits requests too
    except Exception as error:  # The errors have no common base, and change with the HTTP client.
        raise UrchinError(f"Cannot download {GITHUB}/{source}: {hub.cause(error)}. {remedy}") from error


def _rows(repo_id: str, files: Iterable[Path], required: Sequence[str] = ()) -> list[dict[str, Any]]:
    import pyarrow.parquet

    rows = []
    for file in files:
        rows += pyarrow.parquet.read_table(file).to_pylist() if file.suffix == ".parquet" else read_table(file).rows
    if absent := [name for name in required if not rows or name not in rows[0]]:
        raise UrchinError(f"{repo_id} no longer has `{absent[0]}`. Prepare it with the official pipeline's script.")
    return rows


def _json_lines(rows: Iterable[Mapping[str, Any]]) -> bytes:
    return msgspec.json.Encoder().encode_lines(rows)
