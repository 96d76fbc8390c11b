"""The Multilingual track's eight fine-tuning tasks, and part-of-speech tagging."""

import dataclasses
import random
from collections.abc import Iterator
from pathlib import Path

import msgspec

from urchin.data.text_files import read_lines
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.labelled import read_official
from urchin.evaluation.finetuning.tasks import Example, Protocol, Task
from urchin.evaluation.scores import MissingError

PROTOCOL = Protocol(
    head="linear",
    rate=1e-3,
    schedule="linear",
    weight_decay=0.0,
    clip=1.0,
    patience=3,
    batch_size=64,
    length=128,
    seed=12,
)
"""The official settings, at the URCHIN paper's rate."""

_EVERYWHERE = {"arc": 1927, "belebele": 720, "bmlama": 4848, "mnli": 7107, "sib200": 803, "truthfulqa": 470}
TRAINING_ROWS = {
    f"{task}_{language}": rows for task, rows in _EVERYWHERE.items() for language in ("en", "nl", "zh")
} | {"xnli_en": 8000, "xnli_zh": 8000, "include_nl": 460, "include_zh": 468}
FINE_TUNED = (*TRAINING_ROWS, "pos")
"""One model each. The tagger serves all three languages."""

TREEBANKS = {"en": "en_ewt", "nl": "nl_alpino", "zh": "zh_gsdsimp"}
_SENTENCES = 4000
_VALIDATION_BATCH = 8


def read_supervised(data: Path, name: str) -> Task:
    """One of `FINE_TUNED`, from the folder that holds `multilingual/`.

    Raises:
        MissingError: Its files are absent.
    """
    if name == "pos":
        return _read_tagging(data / "multilingual" / "ud")
    kind, language = name.split("_")
    texts = ("premise", "hypothesis") if kind in ("mnli", "xnli") else ("sentence",)
    stem = data / "multilingual" / "finetune" / "data" / "multilingual" / language / kind / name
    task = read_official(
        name, stem, texts, PROTOCOL, TRAINING_ROWS[name], "get it from babylm-org/babylm-eval on GitHub"
    )
    # The official script drops the last partial batch in validation too.
    whole = len(task.valid) - len(task.valid) % _VALIDATION_BATCH
    return dataclasses.replace(task, valid=task.valid[:whole] or task.valid)


def read_conllu(path: Path, group: str = "") -> Iterator[Example]:
    """Each sentence's words and universal tags. Multiword ranges and empty nodes are no words."""
    words: list[tuple[str, str]] = []
    for number, line in enumerate([*read_lines(path), ""], 1):
        cells = line.split("\t")
        if not line.strip():
            if words:
                yield Example(tuple(word for word, _ in words), tuple(tag for _, tag in words), group)
            words = []
        elif line.startswith("#"):
            continue
        elif len(cells) != 10:
            raise UrchinError(f"{path}, line {number}: {len(cells)} cells, where CoNLL-U has 10. Split them by tabs.")
        elif cells[0].isdecimal():
            words.append((cells[1], cells[3]))


def _read_tagging(folder: Path) -> Task:
    train, valid, absent = [], [], []
    for language, treebank in TREEBANKS.items():
        paths = [folder / f"{treebank}-ud-{part}.conllu" for part in ("train", "dev", "test")]
        absent += [path.name for path in paths if not path.is_file()]
        sentences = [sentence for path in paths if path.is_file() for sentence in read_conllu(path, language)]
        if not sentences:
            raise MissingError(f"no {treebank}-ud-*.conllu in {folder}: get them from universaldependencies.org")
        random.Random(42).shuffle(sentences)
        size = min(len(sentences), _SENTENCES)
        train += sentences[: size * 8 // 10]
        valid += sentences[size * 8 // 10 : size * 9 // 10]
    notes = (f"Made without {', '.join(absent)}.",) if absent else ()
    protocol = msgspec.structs.replace(PROTOCOL, head="tagger")
    return Task("pos", train, valid, protocol, notes, partial=bool(absent), official=True)
