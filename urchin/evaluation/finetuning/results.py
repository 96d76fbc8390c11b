"""What fine-tuning reports."""

import msgspec
import numpy as np
from jaxtyping import Integer

from urchin.evaluation.finetuning.tasks import Protocol
from urchin.evaluation.scores import TaskScore


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """How a task went. Scores are percentages. `Task` says which examples give them.

    Args:
        score: The kept epoch's, or None if too few texts were apart from the training texts.
        groups: Its score for each group, if the examples name any.
        constant: The best score that always giving one label would earn.
        epoch: The kept epoch, from 1.
        history: Every epoch's score on the examples that chose the best one.
        predictions: The kept epoch's label for each validation and test example, or word.
        mode: The mode that trained and validated.
        protocol: The settings.
        notes: How the rows were divided, and departures from the task's official data or protocol.
        partial: The data is not the official set.
        seconds: The time taken, compilation included.
    """

    score: float | None
    groups: dict[str, float]
    constant: float | None
    epoch: int
    history: list[float]
    predictions: list[str]
    mode: str
    protocol: Protocol
    notes: tuple[str, ...]
    partial: bool
    seconds: float

    @property
    def metric(self) -> str:
        """What the scores measure."""
        return self.protocol.metric

    def report(self) -> TaskScore:
        """The result as a table shows it."""
        if self.score is None or self.constant is None:
            return TaskScore.absent("the model is trained, but scoring it needs two or more texts that it never saw")
        statistics = {"best_epoch": self.epoch, "epochs": len(self.history), "constant": self.constant}
        return TaskScore(self.score, self.groups, partial=self.partial, notes=self.notes, statistics=statistics)


def measure(metric: str, predictions: Integer[np.ndarray, " n"], answers: Integer[np.ndarray, " n"]) -> float:
    """Accuracy, or F1 for class 1, in percent."""
    if metric == "accuracy":
        return 100 * float(np.mean(predictions == answers))
    found, true = predictions == 1, answers == 1
    return 200 * float((found & true).sum() / max(found.sum() + true.sum(), 1))
