"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

_NUMBER = re.compile(r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}([, '\u00a0\u202f\u2019]\d{3})+)(\.\d*)?([eE][+-]?\d+)?")
_SWAP_MARKS = str.maketrans(".,", ",.")


def read_number(text: str, mark: str) -> float | None:
    """The finite number that `text` spells if `mark` is its decimal mark, or None. Thousands may be grouped."""
    text = (text if mark == "." else text.translate(_SWAP_MARKS)).replace("\u2212", "-")
    if not _NUMBER.fullmatch(text) or re.search(",.*[eE]", text):  # Nobody groups the digits of a mantissa.
        return None
    number = float(re.sub(r"[^\deE+\-.]", "", text))
    return number if math.isfinite(number) else None


def proven_marks(texts: Iterable[str]) -> list[str]:
    """The decimal marks that `texts` prove to be in use, in order of appearance. `1,5` proves one and `1,500` none."""
    possible = ([mark for mark in ".," if read_number(text, mark) is not None] for text in texts)
    return list(dict.fromkeys(marks[0] for marks in possible if len(marks) == 1))
