"""A fine-tuning task as a member of a suite."""

import dataclasses
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from urchin.dynamics import Mode
from urchin.evaluation.cache import ResultCache
from urchin.evaluation.finetuning.results import Result
from urchin.evaluation.finetuning.tasks import Task
from urchin.evaluation.scores import ScoredItems
from urchin.evaluation.tasks import EvalTask
from urchin.runs.text_model import TextModel


@dataclasses.dataclass(frozen=True)
class FineTuningTask(EvalTask):
    """Fine-tunes on what `read` finds in the data folder. `settings` change fields of its protocol."""

    name: str
    read: Callable[[Path], Task]
    settings: Mapping[str, object] = dataclasses.field(default_factory=dict)
    lists_groups = True

    def measure(self, lm: TextModel, data: Path, mode: Mode) -> ScoredItems:
        from urchin.evaluation.finetuning.training import finetune  # training's imports are slow

        return _scored(finetune(lm, self.read(data).with_settings(self.settings), mode)[1])

    def run(self, lm: TextModel, data: Path, mode: Mode, cache: ResultCache | None) -> ScoredItems:
        from urchin.evaluation.finetuning.store import finetune_once

        if cache is None:
            return self.measure(lm, data, mode)
        result = finetune_once(lm, self.read(data).with_settings(self.settings), mode, cache.root / "finetuned")
        score = "no score" if result.score is None else f"{result.metric} {result.score:.2f}"
        print(f"{self.name}: {score} at epoch {result.epoch}.", file=sys.stderr)
        return _scored(result)

    def stored(self, cache: ResultCache) -> ScoredItems | None:
        if not (cache.root / "finetuned" / self.name).is_dir():
            return None
        from urchin.evaluation.finetuning.store import finetuned_results

        result = finetuned_results(cache.lm, cache.root / "finetuned").get(self.name)
        return result and _scored(result)


def _scored(result: Result) -> ScoredItems:
    return ScoredItems(result.report(), predictions=result.predictions)
