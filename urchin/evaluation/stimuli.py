"""Stimuli and their surprisals: a sentence a line, a table of sentences, words or regions, or SyntaxGym's suites."""

import dataclasses
import math
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from urchin.data.columns import find_column
from urchin.data.corpus_files import files_under
from urchin.data.csv_writing import write_csv
from urchin.data.plain_text import plain_text
from urchin.data.tables import Table, is_table, read_table
from urchin.data.text_files import filled_lines, format_suffix
from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.spacing import as_read
from urchin.evaluation.surprisal import Surprisals, has_spaces, part_surprisals
from urchin.evaluation.syntaxgym import Suite, holds, is_suite, read_suite
from urchin.evaluation.word_rows import gather
from urchin.evaluation.word_table import ITEMS, POSITIONS, REGION_NUMBERS, REGIONS, SENTENCES
from urchin.runs.text_model import TextModel

_NUMBERED = re.compile(r"(?=.*\d)\S+( \d+)?")  # 3, R3, s3.wav, Region 3
_LN2 = math.log(2)


class Accuracy(NamedTuple):
    """The percentage of a suite's items of which one of its predictions, numbered from 1, is true."""

    checkpoint: str | None
    suite: str
    prediction: int
    items: int
    accuracy: float


class SurprisalTable(NamedTuple):
    """The input's columns and ours, in bits, ready for `pandas.DataFrame(table.columns)`."""

    columns: dict[str, list[Any]]
    accuracies: list[Accuracy]
    """Empty unless the stimuli are SyntaxGym suites."""

    def write(self, path: str | Path) -> None:
        """Write the columns as CSV."""
        write_csv(path, list(self.columns), zip(*self.columns.values(), strict=True))


@dataclasses.dataclass(frozen=True)
class Stimuli:
    """Items to score, and the rows that will hold their values. Get them from `read_stimuli`.

    Args:
        items: Each item's words or regions, as the user spelled them.
        sentences: Each item's whole text, or "" if the file does not give it.
        places: For each row, the number of its item and of its region, from 0.
        layout: How the file was understood, for the user to check.
        columns: The output's first columns.
        rows: Their cells.
        suites: The SyntaxGym suites that the items come from, if any.
    """

    items: list[list[str]]
    sentences: list[str]
    places: list[tuple[int, int]]
    layout: str
    columns: list[str]
    rows: list[list[Any]]
    suites: Sequence[Suite] = ()

    def texts(self, joiner: str = " ") -> list[list[str]]:
        """What is scored: each item's regions in their plain form, each with the space before it if it has one."""
        return [as_read(item, joiner, sentence) for item, sentence in zip(self.items, self.sentences, strict=True)]

    def score(
        self,
        lm: TextModel,
        *,
        entropy: bool = False,
        all_checkpoints: bool = False,
        mode: Mode = Serial(),
        joiner: str = " ",
    ) -> SurprisalTable:
        """Each row's surprisal. A region without a token of its own gets NaN.

        Args:
            lm: The model.
            entropy: Add the entropy of the next token before each word.
            all_checkpoints: Repeat the rows for each of the model's checkpoints and then for `final`.
            mode: How to run the model.
            joiner: What stands between words.
        """
        if all_checkpoints and not lm.checkpoints:
            raise UrchinError("This model has no checkpoints by words seen. Only a run on a BabyLM track keeps them.")
        models = {**lm.checkpoints, "final": lambda: lm} if all_checkpoints else {None: lambda: lm}
        texts, added, accuracies = self.texts(joiner), {}, []
        corrected = [joiner.isspace() and has_spaces(parts) for parts in texts]
        for name, load in models.items():
            each = load()
            found = part_surprisals(each.model, each.tokenizer, texts, corrected, mode, entropy)
            columns: dict[str, list[Any]] = {"checkpoint": [name] * len(self.rows)} if name else {}
            verdicts, scores = self._judge(found, name)
            accuracies += scores
            for column, values in (columns | self._values(found, entropy) | verdicts).items():
                added.setdefault(column, []).extend(values)
        own = [list(cells) * len(models) for cells in zip(*self.rows, strict=True)]
        names = _with_columns(self.columns, *added)
        return SurprisalTable(dict(zip(names, [*own, *added.values()], strict=True)), accuracies)

    def _values(self, found: list[Surprisals], entropy: bool) -> dict[str, list[Any]]:
        tokens = [int(found[item].tokens[region]) for item, region in self.places]

        def bits(field: str) -> list[float]:
            nats = (float(getattr(found[item], field)[region]) for item, region in self.places)
            return [round(value / _LN2, 5) if count else math.nan for value, count in zip(nats, tokens, strict=True)]

        columns = {"surprisal": bits("corrected"), "surprisal_plain": bits("plain"), "tokens": tokens}
        return columns | ({"entropy": bits("entropy")} if entropy else {})

    def _judge(self, found: list[Surprisals], checkpoint: str | None) -> tuple[dict[str, list[Any]], list[Accuracy]]:
        """For each prediction, whether it holds of each row's item, and how often it does in each suite."""
        most = max((len(suite.formulas) for suite in self.suites), default=0)
        columns, accuracies, remaining = [[] for _ in range(most)], [], iter(found)
        for suite in self.suites:
            items = [
                {condition.condition_name: (next(remaining).plain / _LN2).tolist() for condition in item.conditions}
                for item in suite.items
            ]
            for number, column in enumerate(columns):
                verdicts = [None] * len(items)
                if number < len(suite.formulas):
                    verdicts = [holds(suite.formulas[number], item) for item in items]
                    accuracy = 100 * sum(verdicts) / len(items)
                    accuracies.append(Accuracy(checkpoint, suite.meta.name, number + 1, len(items), accuracy))
                for verdict, item in zip(verdicts, items, strict=True):
                    column += [verdict] * sum(map(len, item.values()))
        return {f"prediction_{number}": column for number, column in enumerate(columns, 1)}, accuracies


def read_stimuli(
    path: str | Path,
    sentences: str | None = None,
    regions: str | None = None,
    item: Sequence[str] = (),
    position: str | None = None,
) -> Stimuli:
    """Read stimuli, finding the columns by their usual names unless they are given.

    Args:
        path: A `.txt` file with a sentence a line, a table, a SyntaxGym suite, or a folder of suites.
        sentences: The column that holds a whole item in each row, to be split at white space.
        regions: The column that holds one word or region in each row.
        item: With a word or region a row, the columns that together tell one item from the next.
        position: With a word or region a row, the column that numbers them within their item.

    Raises:
        UrchinError: The table does not show that an item's text is whole and in order.
    """
    path, named = Path(path).expanduser(), [*filter(None, [sentences, regions, *item, position])]
    if sentences and regions:
        raise UrchinError("Give --sentences or --regions, not both.")
    if path.is_dir() or (format_suffix(path) == ".json" and is_suite(path)):
        if named:
            raise UrchinError(
                f"{path} is read as SyntaxGym's JSON, which has no column `{named[0]}`. Drop that option."
            )
        return _from_suites(path)
    if format_suffix(path) in (".txt", ".text", "") and not (named or is_table(path) or _has_header(path)):
        if not (lines := {number: line for number, line in filled_lines(path) if plain_text(line)}):
            raise UrchinError(f"{path} is empty. Give a sentence a line.")
        return _split(["line"], [[number] for number in lines], list(lines.values()), "a sentence a line")
    table = read_table(path, named if sentences or regions else [REGIONS + SENTENCES, *named])
    rows = [list(row.values()) for row in table.rows]
    if regions:
        return Stimuli(*gather(table, str(table.find(regions)), item, position), table.columns, rows)
    column = str(table.find(sentences)) if sentences else _text_column(table)
    if not sentences and table.find(*REGIONS):
        found = gather(table, column, item, position)
        if column == table.find("region") and len(found.items) > 1 and len(set(map(tuple, found.items))) == 1:
            raise UrchinError(f"{path}: `{column}` is the same in every item. Name the text with --regions COLUMN.")
        return Stimuli(*found, table.columns, rows)
    if item or position:
        option = "--item" if item else "--position"
        raise UrchinError(f"{path}: each row's `{column}` is a whole item. Drop {option}, or add --regions COLUMN.")
    if not sentences:
        _require_whole_items(table, column)
    texts = table.texts(column)
    if blank := [row for row, text in enumerate(texts) if not plain_text(text)]:
        raise UrchinError(f"{table.place(blank[0])}: `{column}` holds only invisible characters. Fill it in.")
    return _split(table.columns, rows, texts, f"a sentence a row in `{column}`")


def _has_header(path: Path) -> bool:
    """Whether a text file's first line names columns of stimuli, above a row with a number in it."""
    names, *rows = [re.split(r'[\s,;"]+', line) for _, line in islice(filled_lines(path), 2)] or [[]]
    text = find_column(REGIONS + SENTENCES, names)
    labelled = find_column(ITEMS + POSITIONS, [name for name in names if name != text])
    return bool(text and labelled) and any(cell.isdecimal() for cells in rows for cell in cells)


def _text_column(table: Table) -> str:
    """The column whose name says that it holds the words, the regions or else the sentences."""
    column = str(table.find(*REGIONS, *SENTENCES))
    if column == table.find("region"):
        column = table.find("text") or column  # `region` then numbers or names the regions
    if all(map(_NUMBERED.fullmatch, table.texts(column, allow_empty=True))):
        raise UrchinError(
            f"{table.path}: `{column}` holds numbers or labels. Name the text with --sentences or --regions COLUMN."
        )
    return column


def _require_whole_items(table: Table, column: str) -> None:
    """Refuses a column such as `text` whose rows may be the pieces of longer items."""
    texts = table.texts(column, allow_empty=True)
    keys = [table.texts(name, allow_empty=True) for name in ITEMS if table.find(name) not in (None, column)]
    labels = list(zip(*keys, strict=True))
    shared = len(set(zip(labels, texts, strict=False))) > len(set(labels))
    numbered = table.find(*POSITIONS, *REGION_NUMBERS) is not None
    words = 2 * sum(len(text.split()) < 2 and len(text) < 20 for text in texts) > len(texts)
    if (shared and (numbered or words)) or (numbered and words):
        raise UrchinError(
            f"{table.path}: each `{column}` could be a whole item, or a piece of one. Say which, with "
            f"--sentences {column} or --regions {column}."
        )


def _split(columns: list[str], rows: list[list[Any]], sentences: list[str], layout: str) -> Stimuli:
    items = [list(filter(plain_text, sentence.split())) for sentence in sentences]
    places = _places(items)
    words = [[*rows[item], word + 1, items[item][word]] for item, word in places]
    return Stimuli(items, sentences, places, layout, _with_columns(columns, "word_index", "word"), words)


def _from_suites(path: Path) -> Stimuli:
    files = sorted(file for file in files_under(path) if format_suffix(file) == ".json") if path.is_dir() else [path]
    if not files:
        raise UrchinError(f"{path} holds no SyntaxGym suites, whose names end in .json. Give one file of stimuli.")
    suites, items, rows = [*map(read_suite, files)], [], []
    for suite in suites:
        for item in suite.items:
            for condition in item.conditions:
                items.append([region.content for region in condition.regions])
                labels = suite.meta.name, item.item_number, condition.condition_name
                rows += ([*labels, n, suite.region_meta.get(n), text] for n, text in enumerate(items[-1], 1))
    columns = ["suite", "item_number", "condition_name", "region_number", "region_name", "content"]
    layout = f"the conditions of {len(suites)} SyntaxGym suite(s)"
    return Stimuli(items, [""] * len(items), _places(items), layout, columns, rows, suites)


def _places(items: list[list[str]]) -> list[tuple[int, int]]:
    return [(number, region) for number, item in enumerate(items) for region in range(len(item))]


def _with_columns(columns: list[str], *added: str) -> list[str]:
    """The user's columns keep their names; ours give way."""
    result = list(columns)
    for name in added:
        while name in map(str.lower, result):
            name = f"urchin_{name}"
        result.append(name)
    return result
