"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

_SPACERS = " '\u00a0\u202f\u2019"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_SPACERS}][0-9]{{3}})+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def read_number(text: str, mark: str) -> float | None:
    """The finite number that `text` spells if `mark` is its decimal mark, or None. Thousands may be grouped."""
    text = text.replace("\u2212", "-")
    if not _PATTERNS[mark].fullmatch(text):
        return None
    if "e" in text.lower() and {".": ",", ",": "."}[mark] in text:  # Nobody groups the digits of a mantissa.
        return None
    number = float(re.sub(rf"[^0-9eE+\-{mark}]", "", text).replace(",", "."))
    return number if math.isfinite(number) else None


def conventions(texts: Iterable[str]) -> str:
    """The decimal marks that `texts` prove to be in use, in order of appearance. `1,5` proves one and `1,500` none."""
    proven = {}
    for text in texts:
        marks = [mark for mark in _PATTERNS if read_number(text, mark) is not None]
        if len(marks) == 1:
            proven[marks[0]] = True
    return "".join(proven)
