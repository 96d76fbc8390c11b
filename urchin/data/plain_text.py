"""Typed or pasted text in the form that a model has seen. Corpora never pass through here."""

import re
import unicodedata

_INVISIBLE = re.compile(
    r"[\0\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]"
    r"|(?<![\u0600-\U0010ffff])[\u200c\u200d]+"  # Joiners are part of the spelling in Persian, Hindi and emoji.
)
_SPACES = re.compile(r"[ \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+")
_LIGATURES = {chr(point): unicodedata.normalize("NFKC", chr(point)) for point in range(0xFB00, 0xFB07)}
_ANYWHERE = str.maketrans(_LIGATURES | {"\u2010": "-", "\u2011": "-", "\u02bc": "'"})
_TYPOGRAPHY = str.maketrans({"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2026": "..."})
UNSPACED_SCRIPT = re.compile(r"[\u3001-\u30ff\u3400-\u9fff\uff01-\uff60]")
"""Chinese and Japanese, with their punctuation."""


def plain_text(text: str, keep_quotes: bool = False) -> str:
    """`text` without what word processors and web pages add unseen, which a model would score as rare tokens.

    Accents are composed, ligatures spelled out, quotation marks straight, and spaces plain, single and only inside.
    Tabs and line ends inside it stay. So do curly quotation marks and the ellipsis, with `keep_quotes` or in Chinese
    and Japanese, where they are the plain form.
    """
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text).translate(_ANYWHERE))
    if not keep_quotes and not UNSPACED_SCRIPT.search(text):
        text = text.translate(_TYPOGRAPHY)
    return _SPACES.sub(" ", text).strip()
