"""Fine-tuning tasks from tables: JSON Lines, CSV or TSV."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from urchin.data.tables import Table, read_table
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.tasks import Example, Protocol, Task
from urchin.evaluation.scores import MissingError


class Template(NamedTuple):
    """A text made of several columns, which fill the empty braces of `form` in order."""

    form: str
    columns: tuple[str, ...]


def read_labelled(
    name: str,
    train: str | Path,
    valid: str | Path,
    texts: Sequence[str | Template] = ("text",),
    protocol: Protocol | None = None,
    label: str = "label",
    test: str | Path | None = None,
) -> Task:
    """A task from tables.

    Args:
        name: The task's name in results.
        train: The training rows.
        valid: The validation rows. Each label must also occur in training.
        texts: The column, or template, of each example's text or of its two texts.
        protocol: By default that of (Super)GLUE.
        label: The column of labels.
        test: The rows that give the score. By default, half of the validation rows do.
    """
    if len(texts) not in (1, 2):
        raise UrchinError(f"An example has one text or two, not {len(texts)}. Name a list of one or two columns.")
    templates = [Template("{}", (text,)) if isinstance(text, str) else text for text in texts]
    required = [*(column for template in templates for column in template.columns), label]
    tables = [read_table(path, required) for path in (train, valid, test) if path is not None]
    _require_one_spelling(tables[0], label)
    rows = [_examples(table, templates, label) for table in tables]
    task = Task(name, rows[0], rows[1], protocol or Protocol(), test=() if test is None else rows[2])
    classes = task.classes
    for table, examples in zip(tables[1:], rows[1:], strict=True):
        for row, example in enumerate(examples):
            if example.labels[0] not in classes:
                raise UrchinError(
                    f"{table.place(row)}: the label {example.labels[0]!r} never occurs in {train}, which has "
                    f"{', '.join(classes[:12])}. Correct it, or add training rows with it."
                )
    return task


def read_official(
    name: str, stem: Path, texts: Sequence[str | Template], protocol: Protocol, rows: tuple[int, int], remedy: str
) -> Task:
    """A challenge task from `stem`.train.jsonl and .valid.jsonl, marked as partial unless they have so many `rows`."""
    train, valid = (stem.with_name(f"{stem.name}.{part}.jsonl") for part in ("train", "valid"))
    for path in (train, valid):
        if not path.is_file():
            raise MissingError(f"no {path.name} in {path.parent}: {remedy}")
    task = dataclasses.replace(read_labelled(name, train, valid, texts, protocol), official=True)
    notes = tuple(
        f"{len(found):,} {part} rows are not the official data, which has {official:,}."
        for part, found, official in zip(("training", "validation"), (task.train, task.valid), rows, strict=True)
        if len(found) != official
    )
    return dataclasses.replace(task, notes=notes, partial=bool(notes))


def _require_one_spelling(table: Table, column: str) -> None:
    """`Yes` beside `yes`, or `1.0` beside `1`, would silently become a class of its own."""
    first: dict[str, str] = {}
    for row, label in enumerate(table.texts(column)):
        if (earlier := first.setdefault(re.sub(r"(?<=\d)[.,]0+$", "", label.casefold()), label)) != label:
            raise UrchinError(
                f"{table.place(row)}: the label {label!r} is spelled {earlier!r} above. Spell them alike, or name "
                "them further apart if they are two classes."
            )


def _examples(table: Table, templates: Sequence[Template], label: str) -> list[Example]:
    texts = [map(form.format, *(_cells(table, column) for column in columns)) for form, columns in templates]
    return [Example(tuple(parts), (answer,)) for answer, *parts in zip(table.texts(label), *texts, strict=True)]


def _cells(table: Table, column: str) -> list[str]:
    """JSON strings keep their white space, as in the official pipeline."""
    cells = zip(table.values(column), table.texts(column, allow_empty=True), strict=True)
    return [raw if table.delimiter is None and isinstance(raw, str) else text for raw, text in cells]
