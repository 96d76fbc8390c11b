"""What speaks against reading an item's rows, in their order, as its whole text. An item is a list of rows here."""

import re
from collections import defaultdict
from itertools import groupby, pairwise

from urchin.data.columns import find_column
from urchin.data.plain_text import UNSPACED_SCRIPT
from urchin.evaluation.word_table import READERS, REGION_NUMBERS, SENTENCES, WordTable

_SMALL = 50  # A column whose least number is above this holds a measure, such as a reading time.
_PART_OF_A_STORY = re.compile(r"(sent(ence)?|line|para(graph)?|page)[\W_]?(id|index|num(ber)?|no|nr)?", re.IGNORECASE)
_NUMBER_THEM = "If the rows are right, number each item's words from 1 in a column, and name it with --position."


def require_no_context(words: WordTable, items: list[list[int]]) -> None:
    """Refuses items of one row beside a longer text, which may be what was read before them, as in cloze norms."""
    if any(len(rows) > 1 for rows in items):
        return
    lone_words = not any(" " in words.plain[row] for (row,) in items)
    for name, cells in words.others():
        longer = [row for (row,) in items if cells[row].count(" ") > 1 or UNSPACED_SCRIPT.search(cells[row][3:])]
        if 2 * len(longer) > len(items) and (lone_words or find_column(SENTENCES, [name])):
            words.refuse(
                longer[0],
                f"`{name}` may be the context of `{words.column}`. Give each whole sentence in one column, and name "
                f"it with --sentences. To score each `{words.column}` alone, use --sentences {words.column}.",
            )


def require_no_other_reading(words: WordTable, items: list[list[int]], position: str | None) -> None:
    """Refuses items if a column, or the text itself, suggests another order, another split or missing words."""
    for name, cells in words.others():
        varying = [rows for rows in items if len({cells[row] for row in rows}) > 1]
        if name in (position, *words.keys) or not varying:
            continue
        if _numbers_words(words, name, items) or _numbers_stretches(words, name):
            _require_counting(words, name, items)
        elif 2 * len(split := [rows for rows in varying if _splits(words, cells, rows)]) > len(varying):
            words.refuse(
                split[0][0],
                f"`{name}` splits this item into parts that may be different texts or readings. If they are, "
                f"use --item {','.join([*words.keys, name])}. {_NUMBER_THEM}",
            )
    _require_no_repeats(words, items)
    _require_no_skips(words, items)
    _require_no_cuts(words, items)


def _numbers_words(words: WordTable, name: str, items: list[list[int]]) -> bool:
    """Whether a column of any name mostly holds small whole numbers, each of which stands for one word of its item."""
    numbers = words.numbers(name)
    given = [number for number in numbers if number is not None]
    if 2 * len(given) <= len(numbers) or min(given) > _SMALL or max(given) > _SMALL + 2 * len(given):
        return False
    if numbers in ([len(word) for word in words.plain], [len(word) for word in words.bare]):
        return False
    places = {(rows[0], numbers[row], words.plain[row]) for rows in items for row in rows}
    return len(places) == len({place[:2] for place in places})


def _numbers_stretches(words: WordTable, name: str) -> bool:
    """Whether a column numbers regions, or the sentences of what the user has said is one item."""
    named = find_column(REGION_NUMBERS, [name]) or (words.keys_given and _PART_OF_A_STORY.fullmatch(name))
    return bool(named) and None not in words.numbers(name)


def _require_counting(words: WordTable, name: str, items: list[list[int]]) -> None:
    numbers = [number or 0 for number in words.numbers(name)]
    base, steps = 0 if min(numbers) == 0 else 1, (0, 1) if _numbers_stretches(words, name) else (1,)
    for rows in items:
        wrong = [] if numbers[rows[0]] in (base, numbers[rows[0] - 1] + 1 if rows[0] else base) else rows[:1]
        wrong += [row for earlier, row in pairwise(rows) if numbers[row] - numbers[earlier] not in steps]
        if wrong:
            words.refuse(
                wrong[0],
                f"`{name}` seems to number the words, and is {words.cells(name)[wrong[0]] or 'empty'} here: words are "
                f"missing, repeated or out of order. To go by it, use --position {name}. {_NUMBER_THEM}",
            )


def _splits(words: WordTable, cells: list[str], rows: list[int]) -> bool:
    """Whether each of a column's values has several rows, in one block or by turns, or else a whole sentence."""
    values, blocks = [cells[row] for row in rows], [list(block) for _, block in groupby(rows, cells.__getitem__)]
    if (kinds := len(set(values))) < len(blocks):
        return len(values) >= 3 * kinds and values[kinds:] == values[:-kinds]
    ended = [words.ends_sentence(block[-1]) for block in blocks]
    capitals = any(words.plain[block[0]][:1].isupper() for block in blocks[1:])
    phrases_of_one_sentence = ended[-1] and not any(ended[:-1]) and not capitals
    return all(ended) or (min(map(len, blocks)) > 1 and not phrases_of_one_sentence)


def _require_no_repeats(words: WordTable, items: list[list[int]]) -> None:
    for rows in items:
        text = _text(words, rows)
        doubled, lines = [word == following for word, following in pairwise(text)], "\n".join([*text, ""])
        if doubled and (doubled[0] or sum(doubled) > max(1, len(text) / 4) or lines in (lines + lines)[1:-1]):
            words.refuse(rows[0], f"this item's words repeat, as if each reader had a row. {_NUMBER_THEM}")


def _require_no_skips(words: WordTable, items: list[list[int]]) -> None:
    """Eye-tracking data often has no row for a word that its reader skipped. Another reader's rows then show it."""
    of_text = [number for number, name in enumerate(words.keys) if not find_column(READERS, [name])]
    readings = defaultdict(list)
    for rows in items if of_text else ():
        readings[tuple(words.labels[rows[0]][number] for number in of_text)].append(rows)
    for same_item in readings.values():
        longest = max(same_item, key=len)
        whole = _text(words, longest)
        for rows in same_item:
            text, remaining = _text(words, rows), iter(whole)
            if text != whole[: len(text)] and all(word in remaining for word in text):
                words.refuse(
                    rows[0],
                    f"this item lacks words that it has from line {words.table.lines[longest[0]]} on, as if its reader "
                    f"skipped them. If another column tells the two texts apart, add it to --item. {_NUMBER_THEM}",
                )


def _require_no_cuts(words: WordTable, items: list[list[int]]) -> None:
    """A column such as `trial` or `condition` may change from word to word, and is then no label of an item."""
    for rows, following in pairwise(items):
        labels = words.labels[rows[0]], words.labels[following[0]]
        unfinished = words.plain[rows[0]][:1].isupper() and not words.ends_sentence(rows[-1])
        if unfinished and words.plain[following[0]][:1].islower() and labels[0][0] == labels[1][0]:
            kept = [name for name, one, other in zip(words.keys, *labels, strict=True) if one == other]
            words.refuse(
                following[0],
                f"a new item starts here in the middle of a sentence. If it is one item, use --item {','.join(kept)}. "
                + _NUMBER_THEM,
            )


def _text(words: WordTable, rows: list[int]) -> list[str]:
    return [words.plain[row] for row in rows if words.plain[row]]
