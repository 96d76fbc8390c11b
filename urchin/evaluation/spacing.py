"""From an item's words or regions to the text that its reader saw."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from urchin.data.plain_text import UNSPACED_SCRIPT, plain_text

_CLOSES = re.compile(r"[,.;:!?%)\]}]+[^\w]*|(?:'(?:s|re|ve|ll|d|m)|n't)\W*", re.IGNORECASE)
_OPENS = re.compile(r"[(\[{$\xa1\xa3\xbf]+")
_QUOTES = {'"': re.compile('"'), "'": re.compile(r"(?<!\w)'(?!(?:s|re|ve|ll|d|m)\b)|'(?!\w)")}


def as_read(regions: Sequence[str], joiner: str = " ", sentence: str = "", verbatim: bool = False) -> list[str]:
    """Each region in its plain form and with the space before it, if it has one, so that they add up to the text.

    Args:
        regions: Words or longer regions. An empty one stays empty.
        joiner: What stands between words.
        sentence: The whole text, if it is known. Its spacing is then used. Otherwise punctuation and endings such as
            `'s` join their word, and Chinese words join each other.
        verbatim: Only put `joiner` between the regions.
    """
    if not verbatim:
        unspaced = UNSPACED_SCRIPT.search("".join(regions)) is not None
        regions = [plain_text(region, keep_quotes=unspaced) for region in regions]
    if verbatim or joiner != " ":
        first = next((number for number, region in enumerate(regions) if region), 0)
        return [joiner + region if region and number > first else region for number, region in enumerate(regions)]
    text = " ".join(plain_text(sentence).split()) if sentence else _spaced(" ".join(filter(None, regions)).split(" "))
    ends = [0, *(match.end() for match in re.finditer(r"\S", text))]
    counts = accumulate((len("".join(region.split())) for region in regions), initial=0)
    return [text[ends[start] : ends[stop]] for start, stop in pairwise(counts)]


def _spaced(words: list[str]) -> str:
    parts, marks, joins_next = [], dict.fromkeys(_QUOTES, 0), True
    last_mark = max((number for number, word in enumerate(words) if word.rstrip(",.;:!?").endswith("'")), default=0)
    for number, word in enumerate(words):
        closes, opens = _CLOSES.fullmatch(word), _OPENS.fullmatch(word)
        if word[:1] in marks and not re.search(r"\w", word):
            # The second of a pair closes, and so does an apostrophe with no partner: the boys ' ball.
            closes = marks[word[0]] % 2 or (word[0] == "'" and number >= last_mark)
            opens = not closes
        unspaced = parts and UNSPACED_SCRIPT.search(parts[-1][-1:] + word[:1])
        parts.append(word if joins_next or closes or unspaced else " " + word)
        joins_next = opens
        for mark, pattern in _QUOTES.items():
            marks[mark] += len(pattern.findall(word))
    return "".join(parts)
