"""Trains the default tokenizer: SentencePiece BPE that gives back every text exactly."""

import hashlib
import io
import re
from collections import Counter
from pathlib import Path

import sentencepiece

from urchin.data.atomic import replacing
from urchin.data.corpus import Corpus
from urchin.data.store import cached
from urchin.data.tokenizer import Tokenizer
from urchin.data.tokenizer_formats import SentencePieceTokenizer
from urchin.errors import UrchinError

SMALLEST_VOCABULARY = 260
LARGEST_VOCABULARY = 1 << 20
SAMPLE_BYTES = 64 << 20
"""A larger corpus is sampled evenly, down to this much text."""
_RECIPE = 1  # Raise it when the same corpus would give another tokenizer.
_RESERVED = 2 + 256  # <unk>, <s> and the bytes.
_LONGEST_WORD = 256
_MOST_DISTINCT_CHARACTERS = 4 << 20  # Of distinct words, which is what the trainer's time and memory follow.
_NEVER_MERGED = re.compile("[\0-\x1f\u2581\u2585]")  # The last two are SentencePiece's own marks.


def train_tokenizer(corpus: Corpus, vocab_size: int = 16_384) -> Tokenizer:
    """A lossless BPE tokenizer of `corpus`, from the cache if it is there. The same input gives the same bytes.

    A corpus with too little text to fill `vocab_size` gets a smaller vocabulary, so read the size from the result.
    """
    if not SMALLEST_VOCABULARY <= vocab_size <= LARGEST_VOCABULARY:
        raise UrchinError(
            f"The vocabulary size must lie from {SMALLEST_VOCABULARY} (every byte needs a token) "
            f"to {LARGEST_VOCABULARY:,}, not {vocab_size}."
        )

    def build(path: Path) -> None:
        model = _train(_count_words(corpus), vocab_size)
        with replacing(path) as file:
            file.write(hashlib.sha256(model).digest() + model)

    return cached(f"tokenizers/{corpus.fingerprint[:32]}-{vocab_size}-{_RECIPE}", _load, build)


def _load(path: Path) -> Tokenizer | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, model = content[:32], content[32:]
    return SentencePieceTokenizer(model) if hashlib.sha256(model).digest() == digest else None


def _count_words(corpus: Corpus) -> Counter[str]:
    """How often each string between spaces occurs. No token spans a space, so BPE needs nothing else."""
    share = SAMPLE_BYTES / sum(int(file.block_bytes[file.kept].sum()) for file in corpus.files)
    words, credit = Counter(), 0.0
    for file in corpus.files:
        for block in file.blocks():
            if credit >= 0:
                words.update(block.text.replace("\n", " ").split(" "))
                credit -= len(block.text)
            credit += share * len(block.text)
    return words


def _train(words: Counter[str], vocab_size: int) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=(f"{word}\t{count}" for word, count in _trainable(words, vocab_size).items()),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=True,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def _trainable(words: Counter[str], vocab_size: int) -> Counter[str]:
    result = Counter({"a": 1})
    for word, count in words.items():
        for part in _NEVER_MERGED.split(word):
            if part:
                result[part[:_LONGEST_WORD]] += count
    return result
