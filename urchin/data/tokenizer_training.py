"""Trains the default tokenizer: SentencePiece BPE that gives back every text exactly."""

import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator

import numpy as np
import sentencepiece

from urchin.data.corpus import Corpus
from urchin.data.store import cached
from urchin.data.tokenizer import Tokenizer
from urchin.data.tokenizer_formats import SentencePieceTokenizer
from urchin.errors import UrchinError

SMALLEST_VOCABULARY = 262
LARGEST_VOCABULARY = 1 << 20
SAMPLE_BYTES = 64 << 20
"""A larger corpus is sampled evenly, down to this much text."""
_RECIPE = 3  # Raise it when the same corpus would give another entry.
_RESERVED = 2 + 256 + 2  # <unk> and <s>, the bytes, the space and the boundary.
_LONGEST_WORD = 256
_MOST_CHARACTERS = 3 << 20  # In distinct words, which is what the trainer's time and memory follow.
_RAREST_CHARACTER = 5e-7  # One that is rarer saves fewer tokens than a merge would, and is spelled in bytes.
_BOUNDARY = "\x02"
_NEVER_MERGED = {*map(chr, range(32)), "\u2581", "\u2585"}  # The last two are SentencePiece's own marks.
_ASCII_MARK = r"!-/:-@\[-`{-~\u2019"
_MARK = rf"{_ASCII_MARK}\xa1\xab\xbb\xbf\u2010-\u205e\u3000-\u303f\uff01-\uff0f\uff1a-\uff20"
# A token lies inside letters with at most one mark before them ('s, *MOT), or digits, or marks.
_RUN = re.compile(rf"[{_ASCII_MARK}]?[^{_MARK}\d{_BOUNDARY}]+|\d+|[{_MARK}]+|{_BOUNDARY}")


def train_tokenizer(corpus: Corpus, vocab_size: int = 16_384) -> Tokenizer:
    """A lossless BPE tokenizer of `corpus`, from the cache if it is there. The same input gives the same bytes.

    A corpus with too little text to fill `vocab_size` gets a smaller vocabulary, so read the size from the result.
    """
    if not SMALLEST_VOCABULARY <= vocab_size <= LARGEST_VOCABULARY:
        raise UrchinError(
            f"The vocabulary size must lie from {SMALLEST_VOCABULARY} (every byte needs a token) "
            f"to {LARGEST_VOCABULARY:,}, not {vocab_size}."
        )
    name = f"tokenizers/{corpus.fingerprint[:32]}-{vocab_size}-{_RECIPE}"
    tokenizer = SentencePieceTokenizer(bytes(cached(name, lambda: [_train(_count_words(corpus), vocab_size)])))
    tokenizer.learned_from = corpus.fingerprint, vocab_size
    return tokenizer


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
    # A list, because the trainer turns an exception in a generator, Ctrl-C too, into an error of its own.
    rows, model = list(_training_rows(_thinned(words), vocab_size)), io.BytesIO()
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=iter(rows),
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
        split_by_unicode_script=False,
        split_by_number=False,
        pretokenization_delimiter=_BOUNDARY,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def _thinned(words: Counter[str]) -> dict[str, int]:
    """A bounded sample with the same expected counts: a rare word is dropped, or else stands for several."""
    counts, lengths = np.array(list(words.values())), np.array(list(map(len, words)))
    least = 1
    while (lengths * np.minimum(counts / least, 1)).sum() > _MOST_CHARACTERS:
        least += 1 + least // 4
    return {word: max(count, least) for word, count in words.items() if zlib.crc32(word.encode()) % least < count}


def _training_rows(words: dict[str, int], vocab_size: int) -> Iterator[str]:
    """Rows of a word and its count, with a boundary wherever no token may cross."""
    points = np.frombuffer("".join(words).encode("utf-32-le"), "<u4")
    counts = np.bincount(points, np.repeat(list(words.values()), list(map(len, words))))
    present = [point for point in np.flatnonzero(counts).tolist() if chr(point) not in _NEVER_MERGED]
    commonest = sorted(present, key=lambda point: -counts[point])[: (vocab_size - _RESERVED) // 2]
    least = _RAREST_CHARACTER * counts.sum()
    dropped = {*present, *map(ord, _NEVER_MERGED)} - {point for point in commonest if counts[point] >= least}
    table = dict.fromkeys(dropped, _BOUNDARY)
    yield f"{_BOUNDARY}\t1"  # The trainer refuses to start with no rows.
    for word, count in words.items():
        for start in range(0, len(word), _LONGEST_WORD):  # The trainer silently skips long rows.
            runs = _RUN.findall(word[start : start + _LONGEST_WORD].translate(table))
            yield f"{_BOUNDARY.join(runs)}\t{count}"
