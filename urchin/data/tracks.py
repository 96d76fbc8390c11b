"""The BabyLM 2026 tracks: their word budgets, corpora and checkpoints."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from urchin.data.corpus import Corpus
from urchin.data.hub import download
from urchin.errors import UrchinError

MOST_EPOCHS = 10
BYTE_PREMIUMS = {"en": 1.0, "nl": 1.0516, "zh": 0.935966}
"""A word of a language costs one over its premium."""
_MILLION = 1_000_000
_NEARLY_FULL, _SLIGHTLY_OVER = 0.95, 1.05
_REMEDY = "Give your own text with --data PATH, or try --demo, which needs no network."


@dataclass(frozen=True)
class Track:
    """One track's rules."""

    name: str
    budget: int
    """The most words that the corpus may have, the tokenizer's text included."""
    datasets: Mapping[str, str]
    """The Hub id of the official corpus for each language."""

    @property
    def milestones(self) -> dict[str, int]:
        """The checkpoints that a submission holds, from `chck_1M` on, and the words seen at each."""
        millions = [*range(1, 10), *range(10, 100, 10), *range(100, 1001, 100)]
        return {f"chck_{n}M": n * _MILLION for n in millions if n * _MILLION <= MOST_EPOCHS * self.budget}

    def milestone_steps(self, words: int, steps_per_epoch: int, steps: int, earlier: int = 0) -> dict[str, int]:
        """After how many updates to save each checkpoint that a run of `steps` updates reaches.

        A corpus of `words` that fills its budget, but for dev text and trimming, counts as the whole budget. So ten
        epochs of Strict-Small end at `chck_100M`. Any other corpus counts as its own size. A model that has
        already seen `earlier` words goes on from there.
        """
        nominal = self.budget if _NEARLY_FULL * self.budget <= words <= self.budget else max(words, 1)
        ahead = {name: (seen - earlier) * steps_per_epoch for name, seen in self.milestones.items() if seen > earlier}
        return {name: max(1, due // nominal) for name, due in ahead.items() if due <= steps * nominal}

    def breaches(self, words: int, epochs: int | float) -> list[str]:
        """A sentence for each rule that a run breaks. An empty list means that it stays inside the track."""
        found = []
        if words > self.budget:
            found.append(f"The corpus has {words:,} words, and the {self.name} track allows {self.budget:,}.")
        if epochs > MOST_EPOCHS:
            found.append(f"The run makes {epochs:g} epochs, and the {self.name} track allows {MOST_EPOCHS}.")
        return found

    def trim(self, corpus: Corpus) -> Corpus:
        """Cut to the budget if it is up to 5% over. Larger text is left whole, and breaches the rules."""
        return corpus.trim(self.budget) if corpus.words <= _SLIGHTLY_OVER * self.budget else corpus

    def figures(
        self, corpus: Corpus, epochs: float, *, official: bool, given_tokenizer: bool, earlier_words: int = 0
    ) -> dict[str, Any]:
        """What a run's summary says of the track. Its `notes` list every departure from the rules.

        Args:
            corpus: The training text.
            epochs: The passes over it.
            official: Whether it is the track's own corpus.
            given_tokenizer: Whether the tokenizer was trained elsewhere.
            earlier_words: The size of the text that the starting weights were trained on.
        """
        notes = self.breaches(corpus.words + earlier_words, epochs)
        figures = {"track": self.name, "within_budget": not notes, "notes": notes}
        if not official:
            notes.append(f"The training text is not the {self.name} track's official corpus.")
        if given_tokenizer:
            notes.append("The tokenizer was given. Its text counts toward the budget, and was not counted here.")
        if len(self.datasets) > 1:
            figures["mixed_words"] = {
                language: round(sum(file.words for file in corpus.files if file.name.startswith(f"{language}/")))
                for language in self.datasets
            }
        return figures

    def official_text(self, language: str) -> Corpus:
        """All of the organisers' text in one language, downloaded unless it is cached."""
        patterns = ["*.train.txt"] if language == "en" else ["*.parquet"]
        return Corpus.from_files(download(self.datasets[language], patterns, remedy=_REMEDY), language)

    def official_corpus(self) -> Corpus:
        """The organisers' text, trimmed to the budget. Languages get equal shares."""
        corpora = {language: self.official_text(language) for language in self.datasets}
        return mix(corpora, budget=self.budget) if len(corpora) > 1 else corpora["en"].trim(self.budget)


_STRICT = "BabyLM-community/BabyLM-2026-Strict"
TRACKS = {
    track.name: track
    for track in (
        Track("strict-small", 10 * _MILLION, {"en": f"{_STRICT}-Small"}),
        Track("strict", 100 * _MILLION, {"en": _STRICT}),
        Track(
            "multilingual",
            100 * _MILLION,
            {"en": _STRICT, "nl": "BabyLM-community/babylm-nld", "zh": "BabyLM-community/babylm-zho"},
        ),
    )
}


def mix(
    corpora: Mapping[str, Corpus],
    shares: Mapping[str, int | float] | None = None,
    budget: int = TRACKS["multilingual"].budget,
) -> Corpus:
    """One corpus of several languages, whose `words` are what the budget charges: each word over its premium.

    Args:
        corpora: A corpus for any of `en`, `nl` and `zh`, each opened with its `language`. Its files' names gain
            the language as a folder.
        shares: Each language's part of the budget, in any unit. By default they are equal. A language with less text
            than its share gives all that it has, and the others do not take up the rest.
        budget: The most words to charge.
    """
    shares = dict.fromkeys(corpora, 1.0) if shares is None else shares
    if not corpora or not set(corpora) <= set(BYTE_PREMIUMS):
        raise UrchinError(f"The languages must be among {', '.join(BYTE_PREMIUMS)}, not {list(corpora)}.")
    total = sum(shares.values())
    if set(shares) != set(corpora) or min(shares.values()) < 0 or not 0 < total < math.inf:
        raise UrchinError(f"Give a share of zero or more to each of {', '.join(corpora)}, not {dict(shares)}.")
    files = []
    for language, premium in BYTE_PREMIUMS.items():
        if shares.get(language):
            part = corpora[language].trim(math.floor(budget * shares[language] / total * premium))
            files += [
                replace(file, name=f"{language}/{file.name}", block_words=file.block_words / premium)
                for file in part.files
            ]
    return Corpus(tuple(files))
