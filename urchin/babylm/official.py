"""The forms that the challenge's tasks and suites take."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from urchin.data.tables import Table, read_table
from urchin.dynamics import Mode, Parallel, Serial
from urchin.errors import UrchinError
from urchin.evaluation.ranking import Item, Ranking, RankingTask, rank
from urchin.evaluation.results import Results
from urchin.evaluation.scores import MissingError, ScoredItems
from urchin.evaluation.suite import Suite
from urchin.evaluation.tasks import EvalTask
from urchin.runs.text_model import TextModel

STRICT_REMEDY = "get it with `urchin eval --download`"
MULTILINGUAL_REMEDY = "get it with `urchin multilingual eval --download`"
_TABLES = (".jsonl", ".csv", ".tsv")


@dataclasses.dataclass(frozen=True)
class OfficialTask(EvalTask):
    """A task whose files lie in one `folder` below the data folder. `remedy` says how to get them."""

    name: str
    folder: str
    file_names: Sequence[str] = dataclasses.field(default=(), kw_only=True)
    remedy: str = dataclasses.field(default=STRICT_REMEDY, kw_only=True)

    def files(self, data: Path) -> list[Path]:
        """Those of `file_names`, or else every table in the folder."""
        tables = (path for path in (data / self.folder).glob("[!.]*") if path.suffix.lower() in _TABLES)
        files = [data / self.folder / name for name in self.file_names] or sorted(tables)
        if not files or not all(file.is_file() for file in files):
            raise MissingError(f"no data in {self.folder}/: {self.remedy}")
        return files

    def inputs(self, lm: TextModel, data: Path) -> Sequence[object]:
        return [self, *self.files(data)]


@dataclasses.dataclass(frozen=True)
class OfficialRanking(OfficialTask):
    """A ranking task.

    Args:
        items_of: Reads one of its files.
        size: The number of items in the official set.
        rules: Fields of `RankingTask`.
    """

    items_of: Callable[[Table], Iterator[Item]]
    size: int
    rules: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def read(self, data: Path) -> RankingTask:
        """The items, from the folder that holds `full_eval/`."""
        items, phenomena = [], {}
        for table in self.tables(data):
            own = list(self.items_of(table))
            items += own
            phenomena |= _phenomena(table, own)
        if not items:
            raise MissingError(f"the official filter leaves no item of {self.folder}/: download it again")
        return RankingTask(self.name, items, phenomena=phenomena, **self.rules)

    def tables(self, data: Path) -> Iterator[Table]:
        """The content of `files`."""
        return map(read_table, self.files(data))

    def rank(self, lm: TextModel, data: Path, mode: Mode) -> Ranking:
        """Score the items."""
        return rank(lm.model, lm.tokenizer, self.read(data), mode)

    def measure(self, lm: TextModel, data: Path, mode: Mode) -> ScoredItems:
        ranking = self.rank(lm, data, mode)
        scored = self.report(ranking, lm, data)
        return scored._replace(score=scored.score.of_size(len(ranking.scores), self.size))

    def report(self, ranking: Ranking, lm: TextModel, data: Path) -> ScoredItems:
        """The ranking's own report, unless the submission needs predictions."""
        return ranking.report()


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrackSuite(Suite):
    """A track's suite.

    Args:
        collate: Gives the content of each file to upload, from the model's name, its results, and those of each
            checkpoint that its track asks for (None if it has no such checkpoint).
        at_checkpoints: What each checkpoint is scored on.
        variant: Sets its results apart from the full suite's.
        subfolder: Sets them apart from another track's, which may have a task of the same name.
    """

    collate: Callable[[str, Results, Mapping[str, Results | None]], dict[str, Any]]
    at_checkpoints: "TrackSuite | None" = None
    variant: str = ""
    subfolder: str = ""

    def folder(self, root: Path, checkpoint: str | None = None, mode: Mode = Serial()) -> Path:
        """Where results lie. Only the final weights, on a full suite and in the serial mode, use `root` itself."""
        swept = f"parallel-{mode.sweeps or 'settled'}" if isinstance(mode, Parallel) else None
        return root / "_".join(filter(None, [checkpoint, self.variant, swept])) / self.subfolder


def decoded(predictions: Any) -> Any:
    """Predictions as plain data, though they may have come from a cache as JSON."""
    return msgspec.json.decode(predictions) if isinstance(predictions, msgspec.Raw) else predictions


def _phenomena(table: Table, items: Sequence[Item]) -> dict[str, str]:
    """What each group tests, if the file says and all of the group's rows agree."""
    column = table.find("linguistics_term", "phenomenon")
    tested = table.texts(column, allow_empty=True) if column and len(items) == len(table) else ()
    found = {(item.group, name) for item, name in zip(items, tested, strict=False)}
    # The BLiMP paper counts its two paradigms of s-selection under argument structure.
    named = {group: "argument_structure" if name == "s-selection" else name for group, name in found}
    return named if len(named) == len(found) else {}


def strings(table: Table, *names: str) -> Iterator[tuple[str, ...]]:
    """Each row's cells with their spaces, which the official scores depend on."""
    for name in names:
        table.texts(name)  # refuses empty cells
    return zip(*(map(str, table.values(name)) for name in names), strict=True)


def options(table: Table, row: int, name: str) -> list[str]:
    """A cell that lists candidates."""
    texts = table.rows[row].get(name)
    if not (isinstance(texts, list) and len(texts) > 1 and all(isinstance(text, str) for text in texts)):
        raise UrchinError(f"{table.place(row)}: `{name}` must list at least two texts, in JSON Lines.")
    return texts


def answer(table: Table, row: int, label: str, choices: int) -> int:
    """The index that a `label` cell gives."""
    if not label.isdecimal() or int(label) >= choices:
        raise UrchinError(f"{table.place(row)}: `label` is {label!r}. Give a number from 0 to {choices - 1}.")
    return int(label)
