"""The challenge's seven (Super)GLUE tasks."""

from pathlib import Path
from typing import NamedTuple

from urchin.babylm.official import STRICT_REMEDY
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.labelled import Template, read_official
from urchin.evaluation.finetuning.tasks import Protocol, Task


class GlueTask(NamedTuple):
    """A task's two texts, its protocol, its official training and validation rows, and the GPT-2 baselines' scores."""

    texts: tuple[str | Template, str]
    protocol: Protocol
    rows: tuple[int, int]
    strict_small: float
    strict: float


GLUE_TASKS = {
    "boolq": GlueTask(("question", "passage"), Protocol(batch_size=16), (9427, 1635), 67.71, 69.66),
    "mnli": GlueTask(("premise", "hypothesis"), Protocol(), (10000, 4908), 49.84, 60.76),
    "mrpc": GlueTask(("sentence1", "sentence2"), Protocol(metric="f1"), (3668, 204), 81.37, 85.34),
    "multirc": GlueTask(
        (Template("Question: {} Answer: {}", ("question", "answer")), "paragraph"),
        Protocol(batch_size=16),
        (27243, 2424),
        65.76,
        65.92,
    ),
    "qqp": GlueTask(("question1", "question2"), Protocol(metric="f1"), (10000, 20215), 61.67, 71.56),
    "rte": GlueTask(("sentence1", "sentence2"), Protocol(), (2490, 139), 56.83, 57.55),
    "wsc": GlueTask(
        (Template('Does "{}" refer to "{}" in this passage?', ("span2_text", "span1_text")), "text"),
        Protocol(epochs=30),
        (554, 52),
        63.46,
        63.46,
    ),
}


def read_glue(data: Path, name: str) -> Task:
    """One task from the folder that holds `full_eval/`.

    Raises:
        MissingError: One of its files is absent.
    """
    texts, protocol, rows, *_ = GLUE_TASKS[name]
    stem = data / "full_eval" / "glue_filtered" / name
    task = read_official(name, stem, texts, protocol, rows, STRICT_REMEDY)
    allowed = ["0", "1", "2"] if name == "mnli" else ["0", "1"]
    if strange := sorted(set(task.classes) - set(allowed)):
        raise UrchinError(f"{stem}.train.jsonl has the label {strange[0]!r}. Use only {', '.join(allowed)}.")
    return task
