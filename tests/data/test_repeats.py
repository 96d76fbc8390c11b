import random
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from urchin.data import repeats
from urchin.data.corpus import Corpus
from urchin.errors import UrchinError


@pytest.mark.parametrize(
    "copies",
    [
        lambda book: [book, book],
        lambda book: [book, "A second edition\n" + book.upper()],
        lambda book: [book * 40],
        lambda book: [book, "\n".join(random.Random(0).sample(book.splitlines(), 300))],
    ],
    ids=["copy", "edition", "forty times", "shuffled"],
)
@pytest.mark.parametrize("split", [Corpus.split_dev, Corpus.halve])
def test_no_line_that_is_set_aside_stays_in_the_rest(copies, split, text_of):
    book = "".join(f"line {n} tells of {random.Random(n).random()} and of nothing else\n" for n in range(300))
    rest, aside = split(corpus := Corpus.from_texts(copies(book)))
    assert aside.words and not set(text_of(aside).lower().splitlines()) & set(text_of(rest).lower().splitlines())
    assert 0.2 * corpus.words < rest.words == len(text_of(rest).split())


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 570), st.integers(20, 30), st.integers(200, 5000))
def test_a_passage_of_short_lines_is_cut_exactly_wherever_it_lies(text_of, start, length, run_bytes):
    lines = [f"turn {n}.\n" for n in range(600)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repeats, "_RUN_BYTES", run_bytes)
        rest = Corpus.from_texts(["".join(lines)]).without(Corpus.from_texts(["".join(lines[start : start + length])]))
    assert text_of(rest) == "".join(lines[:start] + lines[start + length :])
    assert sum(block.opens_document for block in rest.files[0].blocks()) == (start > 0) + (start + length < 600)


@pytest.mark.parametrize("width", [30, 10**6])
def test_a_copy_that_was_wrapped_anew_is_cut_and_little_else(width, text_of):
    words = [f"w{n}" for n in range(20_000)]
    train, dev = textwrap.fill(" ".join(words), width), textwrap.fill(" ".join(words[5000:6000]), 70)
    left = set(text_of(Corpus.from_texts([train]).without(Corpus.from_texts([dev]))).split())
    assert not left & set(words[5020:5980])
    assert left >= {*words[:4800], *words[6200:]}


def test_a_passage_without_spaces_is_cut(text_of):
    text = "".join(random.Random(0).choices([chr(point) for point in range(0x4E00, 0x5000)], k=5000))
    rest = Corpus.from_texts([text], "zh").without(Corpus.from_texts([text[1500:1700]], "zh"))
    assert text[1600:1610] not in text_of(rest) and rest.words == 4000


def test_short_stock_lines_are_no_leak(prose):
    train, dev = (prose(n, tag=f"{n}-").replace("\n", "\nyes.\n") + "oh dear.\n" * 99 for n in (50, 51))
    corpus = Corpus.from_texts([train])
    assert corpus.without(Corpus.from_texts([dev])).fingerprint == corpus.fingerprint


def test_cuts_add_up_and_enter_the_fingerprint(text_of):
    lines = [f"line {n} is long enough to be known again when it comes back\n" for n in range(2000)]
    corpus, first, second = (Corpus.from_texts([text]) for text in ("".join(lines), lines[1990], lines[1992]))
    rest = corpus.without(first).without(second)
    assert text_of(rest) == "".join(lines[:1990] + lines[1991:1992] + lines[1993:])
    assert len({corpus.fingerprint, corpus.without(first).fingerprint, rest.fingerprint}) == 3


def test_a_text_that_only_repeats_itself_has_no_dev_text():
    with pytest.raises(UrchinError, match="only repeats itself"):
        Corpus.from_texts(["the very same long line, written out again and again and again\n" * 99]).split_dev()


def test_keeping_repeats_gives_the_fingerprints_that_format_1_runs_stored():
    text = "".join(f"{i % 7} is a long line that comes back again and again and again\nline {i}\n" for i in range(300))
    parts = Corpus.from_texts([text, text]).split_dev(keep_repeats=True)
    assert [part.fingerprint[:16] for part in parts] == ["a8d60c05242771c8", "a997fb2ddb5cc84a"]
