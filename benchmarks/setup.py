"""What every section of the benchmark is given."""

import dataclasses
from functools import cached_property
from pathlib import Path

from benchmarks.workloads import Size
from urchin.data.corpus import Corpus, open_corpus
from urchin.data.demo import demo_corpus
from urchin.data.tokenizer import Tokenizer
from urchin.data.tokenizer_training import train_tokenizer
from urchin.experiments.language import hold_out


@dataclasses.dataclass(frozen=True)
class Setup:
    """Sizes and text.

    Args:
        size: That of the model and of a training batch.
        repeats: Timed turns for each contender.
        quick: Shrink everything, and leave out `torch.compile`. It checks that the benchmark runs and measures nothing.
        tokens: The token budget of the runs that are compared by dev loss.
        data: Training text. By default it is the demo corpus.
        dev: Dev text. By default it is set aside from the training text.
        scratch: An empty folder that lasts as long as the benchmark.
        rows: Phrases, one of which a contender's name must hold. Without any, all take part.
        run: The trained model for whole jobs, or None for a new one.
    """

    size: Size
    repeats: int
    quick: bool
    tokens: int
    data: Path | None
    dev: Path | None
    scratch: Path
    rows: tuple[str, ...] = ()
    run: Path | None = None

    def wants(self, name: str) -> bool:
        """Whether this contender takes part."""
        return not self.rows or any(phrase in name for phrase in self.rows)

    def scaled(self, count: int) -> int:
        """`count`, or far less in a quick run."""
        return max(1, count // 32) if self.quick else count

    @cached_property
    def corpora(self) -> tuple[Corpus, Corpus]:
        """Training and dev text, cut down to what the runs can use."""
        train = demo_corpus() if self.data is None else open_corpus(self.data)
        train, dev = hold_out(train, self.dev and open_corpus(self.dev))
        return train.trim(max(self.scaled(1_000_000), 3 * self.tokens)), dev.trim(self.scaled(200_000))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """A tokenizer of the training text."""
        return train_tokenizer(self.corpora[0], self.size.vocab)

    @property
    def corpus_name(self) -> str:
        """What to call the text beside a score."""
        return "the demo corpus" if self.data is None else "/".join(self.data.resolve().parts[-2:])
