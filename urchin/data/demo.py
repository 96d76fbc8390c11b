"""Real English that is already installed: the prose of Python's, NumPy's and SciPy's documentation."""

import importlib.util
import os
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from urchin.data.corpus import Corpus
from urchin.errors import UrchinError

_LIBRARIES = ("numpy", "scipy")
_NOT_PROSE = {"test", "tests", "idlelib", "lib2to3", "encodings", "site-packages", "dist-packages", "__pycache__"}
_DOCSTRING = re.compile(r'"""(.*?)"""', re.DOTALL)
_MARKUP = re.compile(r":\w+:(?=`)|[`*]| ?\[\w+\]_")
_CODE = re.compile(r">>>|[=|{}\\%]|---| : ")
_WORD = re.compile(r"""[("]?[A-Za-z][a-z'\u2019-]*[)"]?[,.;:!?]?""")
_FEWEST_BYTES = 100_000


def demo_corpus() -> Corpus:
    """A corpus that needs no network: a paragraph a line, and a document for each topic or module.

    Its text depends on the installed versions. Source files are read, not imported.
    """
    sources = {"python": _docstrings(Path(sysconfig.get_path("stdlib"))), "reference": _reference()}
    for name in _LIBRARIES:
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            sources[name] = _docstrings(Path(spec.origin).parent)
    texts, seen = {}, set()
    for name, documents in sources.items():
        lines = []
        for title, text in documents:
            # A repeated paragraph could land in both the training and the dev text.
            fresh = [paragraph for paragraph in dict.fromkeys(_prose(text)) if paragraph not in seen]
            seen.update(fresh)
            lines += [f"= = = {title} = = =", *fresh] if fresh else []
        texts[name] = "\n".join(lines)
    if sum(map(len, texts.values())) < _FEWEST_BYTES:
        raise UrchinError("This Python was installed without its documentation. Give a text file with --data.")
    return Corpus.from_texts(texts)


def _reference() -> Iterator[tuple[str, str]]:
    try:
        from pydoc_data.topics import topics
    except ImportError:  # Some distributions package it apart.
        return
    yield from sorted(topics.items())


def _docstrings(root: Path) -> Iterator[tuple[str, str]]:
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(set(folders) - _NOT_PROSE - {"pydoc_data"})
        for path in (Path(parent, name) for name in sorted(names) if name.endswith(".py")):
            source = path.read_text(encoding="utf-8", errors="replace")
            yield path.relative_to(root).with_suffix("").as_posix(), "\n\n".join(_DOCSTRING.findall(source))


def _prose(text: str) -> Iterator[str]:
    """The paragraphs that are sentences, not code or tables, each on one line."""
    for paragraph in re.split(r"\n\s*\n", text):
        if paragraph.rstrip().endswith((".", ":")) and not _CODE.search(paragraph):
            words = _MARKUP.sub("", paragraph).split()
            if len(words) >= 5 and sum(map(bool, map(_WORD.fullmatch, words))) >= 0.8 * len(words):
                yield " ".join(words)
