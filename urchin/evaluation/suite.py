"""A suite of tasks, and evaluating a model on it."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.cache import ResultCache
from urchin.evaluation.results import Results
from urchin.evaluation.scores import MissingError, ScoredItems, TaskScore
from urchin.evaluation.tasks import EvalTask
from urchin.runs.text_model import TextModel

Own = TypeVar("Own", bound="Suite")


@dataclasses.dataclass(frozen=True)
class Suite:
    """Tasks that are reported together.

    Args:
        tasks: In the table's order.
        averages: The members of each unweighted mean: tasks, earlier averages, or a task's groups, as in `pos/en`.
        baselines: Published scores for each model, by task or average. Each model gets a column.
        titles: What the table calls a task, average or variant, where that is not its name.
        folders: The data folder must hold one of these.
    """

    tasks: Sequence[EvalTask]
    averages: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    baselines: Mapping[str, Mapping[str, float]] = dataclasses.field(default_factory=dict)
    titles: Mapping[str, str] = dataclasses.field(default_factory=dict)
    folders: Sequence[str] = ()

    def __post_init__(self) -> None:
        names = [*(task.name for task in self.tasks), *self.averages]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UrchinError(f"The suite has two tasks or averages named {repeated[0]!r}. Rename one.")

    def __getitem__(self, name: str) -> Any:
        """The task of this name."""
        (task,) = self.only(name).tasks
        return task

    def only(self: Own, *names: str) -> Own:
        """The suite with just these tasks. An average stands for all of its own."""
        known, chosen = {task.name: task for task in self.tasks}, dict.fromkeys(self._members(names))
        if unknown := [name for name in chosen if name not in known]:
            raise UrchinError(f"There is no task {unknown[0]!r}. Choose among {', '.join([*known, *self.averages])}.")
        return dataclasses.replace(self, tasks=[known[name] for name in chosen])

    def require_data(self, data: str | Path) -> Path:
        """Refuse a folder that does not have the suite's layout."""
        path = Path(data).expanduser()
        if self.folders and not any((path / folder).is_dir() for folder in self.folders):
            raise UrchinError(
                f"{path} holds no {self.folders[0]}/. Name the folder that does, or fill it with --download."
            )
        return path

    def with_averages(self, scores: Mapping[str, TaskScore]) -> dict[str, TaskScore]:
        """`scores` and each average whose tasks they list. One with a missing or partial task has no score.

        Its `statistics` give `missing_as_zero`, which is how a leaderboard counts.
        """
        found = dict(scores)
        for name, members in self.averages.items():
            if all(task in found for task in map(_task_of, members)):
                values = {member: _whole_score(found, member) for member in members}
                whole = {member: value for member, value in values.items() if value is not None}
                mean = fmean(whole.get(m, found[_task_of(m)].statistics.get("missing_as_zero", 0)) for m in members)
                lacking = ", ".join(self.titles.get(member, member) for member in members if member not in whole)
                missing = f"it lacks a whole score for {lacking}" if lacking else None
                statistics = {"missing_as_zero": mean}
                found[name] = TaskScore(None if lacking else mean, whole, missing=missing, statistics=statistics)
        return found

    def results(self, scored: Mapping[str, ScoredItems], lm: TextModel) -> Results:
        """The table of what `lm` has scored, with the averages and the baselines."""
        baselines = {
            model: self.with_averages({name: TaskScore(value, {}) for name, value in scores.items()})
            for model, scores in self.baselines.items()
        }
        return Results(
            self.with_averages({name: found.score for name, found in scored.items()}),
            remarks=tuple(lm.run.summary().get("notes", ())) if lm.run else (),
            titles=self.titles,
            baselines=baselines,
            by_group=[task.name for task in self.tasks if task.lists_groups],
            details=scored,
        )

    def stored(self, cache: ResultCache) -> dict[str, ScoredItems]:
        """What `cache` holds for each task."""
        absent = ScoredItems(TaskScore.absent("not scored yet; name it with --tasks"))
        return {task.name: task.stored(cache) or absent for task in self.tasks}

    def _members(self, names: Iterable[str]) -> Iterable[str]:
        for name in names:
            yield from self._members(self.averages[name]) if name in self.averages else [_task_of(name)]


def evaluate(
    lm: TextModel,
    suite: Suite | EvalTask,
    data: str | Path = ".",
    *,
    mode: Mode = Serial(),
    out: str | Path | None = None,
) -> Results:
    """Score a model on a suite or on one task.

    A task that lacks its data is shown as missing. So is one that ends in an error, if there are others to go on with.

    Args:
        lm: Any language model. It need not have been saved.
        suite: Such as `babylm.STRICT`, `babylm.BLIMP`, `babylm.STRICT.only("ewok", "reading")`, or your own.
        data: The folder that the tasks read their files from.
        mode: How to run the model.
        out: A folder for each task's score and items. They are reused while the model, data and mode stay the same.
    """
    suite = suite if isinstance(suite, Suite) else Suite([suite])
    folder, scored = suite.require_data(data), {}
    cache = None if out is None else ResultCache(Path(out).expanduser(), lm)
    for task in suite.tasks:
        try:
            scored[task.name] = task.run(lm, folder, mode, cache)
        except MissingError as error:
            scored[task.name] = ScoredItems(TaskScore.absent(str(error)))
        except UrchinError as error:
            if len(suite.tasks) == 1:
                raise
            scored[task.name] = ScoredItems(TaskScore(None, {}, missing=str(error).rstrip("."), refused=True))
    return suite.results(scored, lm)


def _task_of(member: str) -> str:
    return member.partition("/")[0]


def _whole_score(scores: Mapping[str, TaskScore], member: str) -> float | None:
    task, _, group = member.partition("/")
    return scores[task].groups[group] if group and scores[task].whole is not None else scores[task].whole
