"""The zero-shot ranking tasks of the Strict tracks, read from the official `evaluation_data` folder."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from urchin.data.tables import Table, read_table
from urchin.errors import UrchinError
from urchin.evaluation.ranking import Candidate, Item, Ranking, RankingTask
from urchin.evaluation.scores import MissingError, Scored, report_ranking


def _strings(table: Table, *names: str) -> Iterator[tuple[str, ...]]:
    """Each row's cells with their spaces, which the official scores depend on."""
    for name in names:
        table.texts(name)  # refuses empty cells
    return zip(*(map(str, table.values(name)) for name in names), strict=True)


def _minimal_pairs(table: Table) -> Iterator[Item]:
    groups = table.texts("UID") if "UID" in table else [table.path.stem] * len(table)
    for group, (good, bad) in zip(groups, _strings(table, "sentence_good", "sentence_bad"), strict=True):
        yield Item(group, (Candidate("", good), Candidate("", bad)))


def _ewok(table: Table) -> Iterator[Item]:
    for domain, right, wrong, target in _strings(table, "Domain", "Context1", "Context2", "Target1"):
        yield Item(domain, (Candidate(right, " " + target), Candidate(wrong, " " + target)))


def _entity_tracking(table: Table) -> Iterator[Item]:
    for row, (prefix, operations) in enumerate(_strings(table, "input_prefix", "numops")):
        options = table.rows[row].get("options")
        if not (isinstance(options, list) and len(options) > 1 and all(isinstance(text, str) for text in options)):
            raise UrchinError(f"{table.place(row)}: `options` must list at least two texts. Download the file again.")
        if not any("nothing" in option for option in options):
            yield Item(f"{table.path.stem}_{operations}_ops", tuple(Candidate(prefix, option) for option in options))


def _comps(table: Table) -> Iterator[Item]:
    group = table.path.stem.removeprefix("comps_").replace("-", "_")
    for right, wrong, phrase in _strings(table, "prefix_acceptable", "prefix_unacceptable", "property_phrase"):
        yield Item(group, (Candidate(right + " ", phrase), Candidate(wrong + " ", phrase)))


def _global_piqa(table: Table) -> Iterator[Item]:
    names = [f"solution{index}" for index in range(4 if table.rows[0].get("solution3") else 2)]
    for row, (group, prompt, label, *solutions) in enumerate(_strings(table, "example_id", "prompt", "label", *names)):
        if not label.isdecimal() or int(label) >= len(names):
            raise UrchinError(f"{table.place(row)}: `label` is {label!r}. Give a number from 0 to {len(names) - 1}.")
        yield Item(group, tuple(Candidate(prompt, " " + solution) for solution in solutions), int(label))


class OfficialTask(NamedTuple):
    """Where a task's files lie, how to read them, and how many items the full set has."""

    folder: str
    fast_folder: str | None
    items_of: Callable[[Table], Iterator[Item]]
    size: int
    per_token: bool = False
    contexts_compete: bool = False


RANKING_TASKS = {
    "blimp": OfficialTask("blimp_filtered", "blimp_fast", _minimal_pairs, 59_875),
    "blimp_supplement": OfficialTask("supplement_filtered", "supplement_fast", _minimal_pairs, 5_218),
    "ewok": OfficialTask("ewok_filtered", "ewok_fast", _ewok, 7_618, contexts_compete=True),
    "entity_tracking_filtered": OfficialTask("entity_tracking", "entity_tracking_fast", _entity_tracking, 6_780),
    "comps": OfficialTask("comps", None, _comps, 91_028, contexts_compete=True),
    "global_piqa_parallel": OfficialTask(
        "global_piqa_parallel", "global_piqa_parallel", _global_piqa, 103, per_token=True
    ),
    "global_piqa_nonparallel": OfficialTask(
        "global_piqa_nonparallel", "global_piqa_nonparallel", _global_piqa, 100, per_token=True
    ),
}
"""By their keys in the submission file."""

ZERO_SHOT = (*RANKING_TASKS, "reading")
FAST = tuple(name for name in ZERO_SHOT if name != "comps")
ALL_TASKS = (*ZERO_SHOT, "aoa", "glue")


def require_data(data: Path) -> None:
    """Refuse a folder that does not have the official layout."""
    if not any((data / suite).is_dir() for suite in ("full_eval", "fast_eval")):
        raise UrchinError(
            f"{data} holds no full_eval/. Name the folder that does, or fill it: urchin eval --data DIR --download"
        )


def task_files(data: Path, name: str, fast: bool = False) -> list[Path]:
    """The files of a zero-shot task or of `aoa`, in the order that their readers take.

    Raises:
        MissingError: They are not there.
    """
    suite = data / ("fast_eval" if fast else "full_eval")
    if fast and name not in FAST:
        raise MissingError("it is not in the fast suite")
    if name in RANKING_TASKS:
        task = RANKING_TASKS[name]
        folder = suite / ((task.fast_folder if fast else None) or task.folder)
        files = sorted(folder.glob("[!.]*.jsonl"))
    else:
        folder = suite / name
        names = ["reading_data.csv"] if name == "reading" else ["cdi_childes.json", "cdi_human.csv"]
        files = [folder / file for file in names]
    if not files or not all(file.is_file() for file in files):
        terms = " after accepting the terms of ewok-core/ewok-core-1.0 on Hugging Face" if name == "ewok" else ""
        raise MissingError(f"no data in {folder.relative_to(data)}/: get it with `urchin eval --download`{terms}")
    return files


def read_task(data: Path, name: str, fast: bool = False) -> RankingTask:
    """One of `RANKING_TASKS`, from the folder that holds `full_eval/`."""
    task, files = RANKING_TASKS[name], task_files(data, name, fast)
    items = [item for file in files for item in task.items_of(read_table(file))]
    if not items:
        raise MissingError(f"the official filter leaves no item of {files[0].parent.name}/: download it again")
    return RankingTask(name, items, per_token=task.per_token)


def report_official(ranking: Ranking, fast: bool = False) -> Scored:
    """`report_ranking`, with the submission's predictions, and a mark on a set that is not the full one."""
    task, items, scored = RANKING_TASKS[ranking.task.name], ranking.task.items, report_ranking(ranking)
    predictions = {item.group: {"predictions": []} for item in items}
    for item, number, choice in zip(items, ranking.task.numbers, ranking.choices.tolist(), strict=True):
        chosen = item.candidates[choice] if choice >= 0 else Candidate("", "")
        text = chosen.text if task.contexts_compete else chosen.completion
        predictions[item.group]["predictions"].append({"id": f"{item.group}_{number}", "pred": text})
    score = scored.score
    if fast or len(items) != task.size:
        note = f"{len(items):,} items, where the full official set has {task.size:,}."
        score = msgspec.structs.replace(score, partial=True, notes=(*score.notes, note))
    return scored._replace(score=score, predictions=predictions)
