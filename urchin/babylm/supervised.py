"""The Multilingual track's eight fine-tuning tasks, and part-of-speech tagging."""

import dataclasses
import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from urchin.babylm.official import MULTILINGUAL_REMEDY
from urchin.data.text_files import read_lines
from urchin.dynamics import Mode
from urchin.errors import UrchinError
from urchin.evaluation.cache import ResultCache, digest
from urchin.evaluation.finetuning.encoding import encode
from urchin.evaluation.finetuning.labelled import read_official
from urchin.evaluation.finetuning.official import FineTuningTask
from urchin.evaluation.finetuning.tasks import Example, Protocol, Task
from urchin.evaluation.scores import MissingError, ScoredItems
from urchin.runs.text_model import TextModel

PROTOCOL = Protocol(
    head="linear",
    rate=1e-3,
    schedule="linear",
    weight_decay=0.0,
    clip=1.0,
    patience=3,
    keep="last",
    batch_size=64,
    length=128,
    seed=12,
)
"""The official settings, at the URCHIN paper's rate."""

_EVERYWHERE = {"arc": (1927, 482), "belebele": (720, 180), "bmlama": (4848, 1213), "mnli": (7107, 1777)}
_EVERYWHERE |= {"sib200": (803, 201), "truthfulqa": (470, 118)}
SIZES = {f"{task}_{language}": rows for task, rows in _EVERYWHERE.items() for language in ("en", "nl", "zh")}
SIZES |= {"xnli_en": (8000, 2000), "xnli_zh": (8000, 2000), "include_nl": (460, 116), "include_zh": (468, 117)}
"""Each task's official training and validation rows."""
TREEBANKS = {"en": "en_ewt", "nl": "nl_alpino", "zh": "zh_gsdsimp"}
TREEBANK_PARTS = ("dev", "test", "train")
"""The official script pools them in the order of their data set's card, and its split depends on that."""
_SENTENCES = 4000
_VALIDATION_BATCH = 8


def read_supervised(data: Path, name: str) -> Task:
    """One of `SIZES`, or `pos`, from the folder that holds `multilingual/`.

    Raises:
        MissingError: Its files are absent.
    """
    if name == "pos":
        return _read_tagging(data)[0]
    kind, language = name.split("_")
    texts = ("premise", "hypothesis") if kind in ("mnli", "xnli") else ("sentence",)
    stem = data / "multilingual" / "finetune" / "data" / "multilingual" / language / kind / name
    task = read_official(name, stem, texts, PROTOCOL, SIZES[name], MULTILINGUAL_REMEDY)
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


class Tagging(FineTuningTask):
    """One tagger for all three languages. Its stored predictions are each language's tags for a third, test part."""

    def run(self, lm: TextModel, data: Path, mode: Mode, cache: ResultCache | None) -> ScoredItems:
        from urchin.evaluation.finetuning.store import load_finetuned

        scored = super().run(lm, data, mode, cache)
        if cache is None:
            return ScoredItems(scored.score)
        test, tagger, predictions = _read_tagging(data)[1], load_finetuned(lm, self.name, cache.root / "finetuned"), {}
        sentences = [example.parts for example in test]
        # The official script cuts these sentences as in training, which `tagger.tag` does not.
        tags = (tagger.classes[index] for index in map(int, tagger.logits(sentences, mode).argmax(1)))
        for example, encoded in zip(test, encode(lm.tokenizer, sentences, tagger.protocol), strict=True):
            predictions.setdefault(example.group, []).append(" ".join(islice(tags, encoded.spans)))
        scored = ScoredItems(scored.score, predictions=predictions)
        cache.write(self.name, digest(mode), scored)
        return scored

    def stored(self, cache: ResultCache) -> ScoredItems | None:
        tuned, tagged = super().stored(cache), cache.read(self.name)
        return tuned and (tagged if tagged and tagged.score == tuned.score else ScoredItems(tuned.score))


def split_treebank(sentences: int) -> list[np.ndarray]:
    """The indices to train, validate and test on, drawn as the official script's calls of `datasets` draw them."""

    def shuffled(indices: np.ndarray) -> np.ndarray:
        return np.random.default_rng(42).permutation(indices)

    kept = shuffled(shuffled(np.arange(sentences))[:_SENTENCES])
    held_out, train = np.split(kept, [math.ceil(0.2 * len(kept))])
    test, valid = np.split(shuffled(held_out), [math.ceil(len(held_out) / 2)])
    return [train, valid, test]


def _read_tagging(data: Path) -> tuple[Task, list[Example]]:
    folder, parts, notes = data / "multilingual" / "ud", ([], [], []), []
    for language, treebank in TREEBANKS.items():
        paths = [folder / f"{treebank}-ud-{part}.conllu" for part in TREEBANK_PARTS]
        sentences = [sentence for path in paths if path.is_file() for sentence in read_conllu(path, language)]
        if not sentences:
            raise MissingError(f"no {treebank}-ud-*.conllu in {folder}: {MULTILINGUAL_REMEDY}")
        if absent := [path.name for path in paths if not path.is_file()]:
            notes.append(f"Made without {', '.join(absent)}.")
        elif len(sentences) < _SENTENCES:
            notes.append(f"{treebank} has {len(sentences):,} sentences, where the official task takes {_SENTENCES:,}.")
        for part, indices in zip(parts, split_treebank(len(sentences)), strict=True):
            part += [sentences[index] for index in indices]
    (train, valid, test), protocol = parts, msgspec.structs.replace(PROTOCOL, head="tagger")
    return Task("pos", train, valid, protocol, tuple(notes), partial=bool(notes), official=True), test
