"""What an evaluation task is."""

import abc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from urchin.dynamics import Mode
from urchin.evaluation.cache import ResultCache, digest
from urchin.evaluation.scores import ScoredItems
from urchin.runs.text_model import TextModel


class EvalTask(abc.ABC):
    """Anything that gives a model a score. Subclass it with a `name` and a `measure`."""

    name: str
    lists_groups: ClassVar[bool] = False
    """Whether a table gives each of the score's groups a row."""

    @abc.abstractmethod
    def measure(self, lm: TextModel, data: Path, mode: Mode) -> ScoredItems:
        """Score `lm`, with whatever the task needs from the folder `data`. A `MissingError` says what it lacks."""

    def inputs(self, lm: TextModel, data: Path) -> Sequence[object] | None:
        """The files and values that the score depends on beside the model. With None it is never reused."""
        return None

    def run(self, lm: TextModel, data: Path, mode: Mode, cache: ResultCache | None) -> ScoredItems:
        """`measure`, unless `cache` holds its result."""
        inputs = cache and self.inputs(lm, data)
        key = None if inputs is None else digest(mode, *inputs)
        if cache and key and (stored := cache.read(self.name, key)):
            return stored
        if cache:
            cache.check(self.name, key)
        print(f"Scoring {self.name}.", file=sys.stderr)
        scored = self.measure(lm, data, mode)
        if cache:
            cache.write(self.name, key, scored)
        return scored

    def stored(self, cache: ResultCache) -> ScoredItems | None:
        """The latest result for the cache's model, on whatever data."""
        return cache.read(self.name)
