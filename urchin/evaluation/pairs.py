"""A user's own minimal pairs: JSON Lines, CSV, TSV, or text with one sentence a line."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from urchin.data.corpus_files import files_under
from urchin.data.plain_text import plain_text
from urchin.data.tables import TABLES, is_table, read_table
from urchin.data.text_files import format_suffix, read_lines, uncompressed_name
from urchin.errors import UrchinError
from urchin.evaluation.ranking import Candidate, Item, RankingTask

_GOOD = ("sentence_good", "good_sentence", "good", "grammatical", "acceptable")
_BAD = ("sentence_bad", "bad_sentence", "bad", "ungrammatical", "unacceptable")

First = Literal["good", "bad"] | None


def read_pairs(paths: Sequence[str | Path], first: First = None) -> RankingTask:
    """The task `pairs`, with one group for each file. Sentences are scored in their plain form.

    Args:
        paths: Files, or folders of them.
        first: In a text file, which sentence of each pair comes first.
    """
    files = list(dict.fromkeys(file for path in paths for file in _files(Path(path).expanduser())))
    stems = [Path(uncompressed_name(file.name)).stem for file in files]
    uses = Counter(stems)
    items = []
    for file, stem in zip(files, stems, strict=True):
        group = stem if uses[stem] == 1 else file.as_posix()
        for pair in _from_table(file) if is_table(file) else _from_lines(file, first):
            items.append(Item(group, tuple(Candidate("", text) for text in pair)))
    return RankingTask("pairs", items, prepare=plain_text)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for file in files_under(path) if format_suffix(file) in (*TABLES, ".txt"))
    if not files:
        raise UrchinError(f"{path} holds no minimal pairs. Their files end in .jsonl, .csv, .tsv or .txt.")
    return files


def _from_table(file: Path) -> list[tuple[str, str]]:
    table = read_table(file, [_GOOD, _BAD])
    good, bad = (table.texts(str(table.find(*names))) for names in (_GOOD, _BAD))
    return list(zip(good, bad, strict=True))


def _from_lines(file: Path, first: First) -> list[tuple[str, str]]:
    if first is None:
        raise UrchinError(
            f"{file} has a sentence a line. Say which of a pair comes first: --first good or --first bad."
        )
    numbered = itertools.groupby(enumerate(map(str.strip, read_lines(file)), 1), lambda line: bool(plain_text(line[1])))
    blocks = [list(block) for filled, block in numbered if filled]
    sentences = [text for block in blocks for _, text in block]
    if not sentences:
        raise UrchinError(f"{file} is empty. Give at least one pair of sentences.")
    odd = [block for block in blocks if len(block) % 2]
    # Among pairs set off by empty lines, two lone sentences would put every pair between them out of step.
    if len(sentences) % 2 or (odd and 2 * sum(len(block) == 2 for block in blocks) > len(blocks)):
        raise UrchinError(
            f"{file}, line {odd[-1][-1][0]}: a sentence here or above has no partner. Add it, or delete the odd line."
        )
    pairs = list(zip(sentences[::2], sentences[1::2], strict=True))
    return pairs if first == "good" else [(good, bad) for bad, good in pairs]
