"""Which examples train, which choose the epoch, and which give the score."""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from urchin.data.plain_text import plain_text
from urchin.evaluation.finetuning.tasks import Example, Task

Text = tuple[str, ...]
_SPACING = re.compile(r"""[\s.,;:!?'"\u3002\uff01\uff0c\uff1f]""")


class Split(NamedTuple):
    """`checked` is the validation examples and then the test examples. Two masks over it give each one's part."""

    train: Sequence[Example]
    checked: Sequence[Example]
    chooses: Bool[np.ndarray, " checked"]
    scores: Bool[np.ndarray, " checked"]
    notes: tuple[str, ...]


def split(task: Task) -> Split:
    """An official task as its protocol has it. Any other in plain text, with no text in two of the three parts."""
    if task.official:
        everything = np.ones(len(task.valid), bool)
        return Split(task.train, task.valid, everything, everything, ())
    train, checked = ([*map(_plain, rows)] for rows in (task.train, [*task.valid, *task.test]))
    trained, texts = [*map(_text, train)], [*map(_text, checked)]
    held = _held_out(set(trained), set(texts))
    if len(held) < 2:
        return Split(train, checked, np.ones(len(texts), bool), np.zeros(len(texts), bool), ())

    scored, first_scored = held & set(texts[len(task.valid) :]), len(task.valid)
    if not scored or scored == held:
        labels = {text: example.labels for text, example in zip(texts, checked, strict=True)}
        by_class = sorted(held, key=lambda text: (labels[text], _shuffled(text)))
        scored, first_scored = set(by_class[::2]), 0
    scores = np.array([text in scored and row >= first_scored for row, text in enumerate(texts)])
    chooses = np.array([text in held and text not in scored for text in texts])
    kept = [example for example, text in zip(train, trained, strict=True) if text not in held]
    notes = [f"{len(kept):,} rows trained, {chooses.sum():,} chose the epoch, and {scores.sum():,} gave the score."]
    if shared := len(set(trained) & set(texts)):
        notes.append(f"{shared:,} texts were given for training and for validation too. Each served only once.")
    return Split(kept, checked, chooses, scores, tuple(notes))


def _held_out(trained: set[Text], checked: set[Text]) -> set[Text]:
    """The checked texts that training lacks. If they are under a fifth of all texts, training gives up shared ones."""
    new = checked - trained
    lacking = max(len(trained | checked) // 5 - len(new), 0)
    return new | set(sorted(checked & trained, key=_shuffled)[:lacking])


def _plain(example: Example) -> Example:
    return example._replace(parts=tuple(map(plain_text, example.parts)))


def _text(example: Example) -> Text:
    """Copies that differ only in letter case, white space, punctuation or the order of a pair are one text."""
    return tuple(sorted(_SPACING.sub("", part).casefold() or part for part in example.parts))


def _shuffled(text: Text) -> tuple[int, Text]:
    """An order that depends on neither the files' order nor the seed, so that all runs are scored on the same rows."""
    return zlib.crc32(repr(text).encode()), text
