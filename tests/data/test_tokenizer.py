import io
import json
import subprocess
import sys
from collections import Counter

import pytest
import sentencepiece
import tokenizers
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

from urchin.data import tokenizer_training
from urchin.data.cache import tokenize
from urchin.data.corpus import Corpus
from urchin.data.tokenizer import load_tokenizer
from urchin.data.tokenizer_training import train_tokenizer
from urchin.errors import UrchinError

AWKWARD = [
    "the",
    " ",
    "  ",
    "\t",
    "\n",
    "\u2581",
    "\u2585",
    "<s>",
    "<unk>",
    "<0x41>",
    "你好",
    "🦔",
    "e\u0301",
    "\x01",
    "\x02",
    "ﬁ",
]
TEXTS = st.lists(
    st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=3)
).map("".join)
quickly = settings(max_examples=200, deadline=None, derandomize=True)


@pytest.fixture(scope="module")
def others(prose, tmp_path_factory):
    """Tokenizers that a user might bring."""
    folder, lines = tmp_path_factory.mktemp("tokenizers"), prose(300).splitlines()
    for name, options in {"nfkc": {}, "fallback": {"byte_fallback": True, "bos_id": -1}}.items():
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.Train(
            sentence_iterator=iter(lines),
            model_writer=model,
            vocab_size=400,
            hard_vocab_limit=False,
            minloglevel=2,
            **options,
        )
        (folder / f"{name}.model").write_bytes(model.getvalue())
    for name in ("gpt2", "neox"):
        model = tokenizers.Tokenizer(models.BPE())
        model.pre_tokenizer, model.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        model.post_processor = processors.ByteLevel(trim_offsets=True)
        alphabet, special = pre_tokenizers.ByteLevel.alphabet(), ["<|padding|>", "<|endoftext|>"]
        model.train_from_iterator(
            lines, trainers.BpeTrainer(vocab_size=350, initial_alphabet=alphabet, special_tokens=special)
        )
        model.enable_truncation(4)
        if name == "neox":
            model.normalizer = normalizers.NFC()
            model.add_tokens(["    "])
        model.save(str(folder / f"{name}.json"))
    pieces = ["<unk>", "<s>", "<", "s", ">", "\u2581", "\u2581the", "\u2581cat"]
    model = tokenizers.Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    model.pre_tokenizer, model.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    model.save(str(folder / "unigram.json"))
    return {path.stem: load_tokenizer(path) for path in folder.iterdir()}


@quickly
@given(TEXTS)
@example("\u2581")
@example(" a\n\n b ")
def test_the_default_tokenizer_gives_back_any_text(tokenizer, text):
    ids = tokenizer.encode(text)
    assert tokenizer.decode(ids) == text
    assert ids.count(tokenizer.separator) == text.count("\n")
    assert tokenizer.unknown not in ids
    pieces = tokenizer.pieces()
    assert b"".join(pieces[token] for token in ids).decode() == "\n".join(
        line and " " + line for line in text.split("\n")
    )


def test_a_line_starts_with_the_same_form_of_a_word_as_follows_a_space(tokenizer):
    cat = tokenizer.encode("cat")
    assert tokenizer.encode("cat cat\r\ncat") == [*cat, *cat, tokenizer.separator, *cat]


def test_ends_are_in_characters(tokenizer):
    [(ids, ends)] = tokenizer.encode_with_ends(["🦔 café\r\n\nthe 你好"])
    assert tokenizer.decode(ids) == "🦔 café\n\nthe 你好"
    assert ends == [1, 1, 1, 1, 1, 6, 8, 9, 12, 15]


@quickly
@given(TEXTS)
def test_every_tokenizer_keeps_text_as_text_and_aligns_it(tokenizer, others, text):
    for each in (tokenizer, *others.values()):
        [(ids, ends)] = each.encode_with_ends([text])
        assert ids == each.encode(text)
        assert ids.count(each.separator) == text.count("\n")
        assert len(ends) == len(ids) and ends == sorted(ends)
        assert all(0 < end <= len(text) for end in ends)
        if each.lossless:
            assert each.decode(ids) == text
            assert not text or ends[-1] == len(text)


@pytest.mark.parametrize("name", ["nfkc", "fallback", "gpt2", "neox"])
def test_ends_point_into_the_text_as_it_was_before_normalising(others, name):
    text = "ﬁ  e\u0301 🦔 the   cat"
    [(ids, ends)] = others[name].encode_with_ends([text])
    after_the = [token for token, end in zip(ids, ends, strict=True) if end > text.index("the") + 3]
    assert others[name].decode(after_the).strip() == "cat"


@pytest.mark.parametrize("name", ["nfkc", "fallback", "gpt2", "neox"])
def test_a_continuation_goes_on_with_the_word_or_starts_the_next(others, name):
    each = others[name]
    for rest in ("s on", " sat on"):
        assert each.decode(each.encode("the cat") + each.encode_continuation(rest)) == "the cat" + rest


@pytest.mark.parametrize("size", [1, 3])
def test_decoding_as_ids_arrive_gives_the_text(tokenizer, others, size):
    text = "the cats sat 🦔 on 你好\n\nthe café"
    for each in (tokenizer, others["fallback"], others["gpt2"]):
        ids, prompt = [each.separator, *each.encode(text)], 1 + len(each.encode("the cat"))
        blocks = (ids[start : start + size] for start in range(prompt, len(ids), size))
        assert each.decode(ids[1:prompt]) + "".join(each.decode_stream(blocks, ids[:prompt])) == text


def test_lossy_tokenizers_are_known_to_be(tokenizer, others):
    assert tokenizer.lossless
    assert [name for name, each in others.items() if each.lossless] == ["gpt2"]


def test_a_byte_level_file_spells_its_bytes_and_ends_lines_with_its_end_of_text(others):
    neox, text = others["neox"], "the    café 🦔 <|endoftext|> <|padding|>"
    assert neox.separator == 1
    assert b"".join(neox.pieces()[token] for token in neox.encode(text)) == text.encode()
    assert others["unigram"].pieces()[6:] == [b" the", b" cat"]


def test_the_challenges_tokenizer_gives_its_own_ids(real_data):
    path = real_data / "tokenizers/babylm-2025-gpt-bert-strict-small/tokenizer.json"
    ours, text = load_tokenizer(path.parent), "The <s> café isn't  open."
    theirs = tokenizers.Tokenizer.from_file(str(path)).encode(text)
    [(ids, ends)] = ours.encode_with_ends([text])
    assert [ours.separator, *ids] == theirs.ids
    assert ends == [end for _, end in theirs.offsets[1:]]
    assert not ours.lossless
    line = " ".join([text] * 4000)
    assert tokenize(Corpus.from_texts([line]), ours).tokens.tolist() == ours.encode(line + "\n")


@pytest.mark.parametrize("line", ["the  cat \u2581 sat. " * 12_000, "你好世界🦔" * 30_000], ids=["spaced", "unspaced"])
def test_the_stream_of_a_long_line_spells_it(tokenizer, others, line):
    for each in (tokenizer, others["gpt2"]):
        assert each.decode(tokenize(Corpus.from_texts([line]), each).tokens) == line + "\n"


@settings(quickly, max_examples=60)
@given(TEXTS)
def test_the_stream_holds_what_encode_gives(tokenizer, others, text_of, text):
    corpus = Corpus.from_texts([text + "."])
    for each in (tokenizer, others["nfkc"]):
        assert tokenize(corpus, each).tokens.tolist() == each.encode(text_of(corpus))


def test_a_saved_tokenizer_is_the_same_one(tokenizer, others, tmp_path):
    for name, each in {"default": tokenizer, **others}.items():
        each.save(tmp_path / name)
        assert load_tokenizer(tmp_path / name).fingerprint == each.fingerprint


@pytest.mark.parametrize("name", ["a.model", "a.json"])
@pytest.mark.parametrize("content", [b"", b"{}", b"\xff not a tokenizer"])
def test_a_file_that_is_no_tokenizer_is_refused_by_name(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UrchinError, match=name):
        load_tokenizer(tmp_path / name)


def test_foreign_ids_and_broken_text_are_refused(tokenizer):
    with pytest.raises(UrchinError, match="own tokenizer"):
        tokenizer.decode([tokenizer.vocab_size])
    with pytest.raises(UrchinError, match="Character 4"):
        tokenizer.encode("caf\udce9")


def test_another_process_trains_the_same_bytes_without_heavy_imports(tokenizer, prose, tmp_path):
    (tmp_path / "a.txt").write_text(prose(300), encoding="utf-8")
    script = """
import sys
import urchin.data.tokenizer_formats
print(sorted({"numpy", "tokenizers", "filelock", "pyarrow", "jax"} & set(sys.modules)))
from urchin.data.corpus import open_corpus
from urchin.data.tokenizer_training import train_tokenizer
print(train_tokenizer(open_corpus(sys.argv[1]), 400).fingerprint)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["[]", tokenizer.fingerprint]


def test_a_cached_tokenizer_is_reused_unless_it_is_damaged(prose, cache):
    corpus = Corpus.from_texts([prose(20)])
    first = train_tokenizer(corpus, 300)
    [entry] = [path for path in (cache / "tokenizers").iterdir() if not path.suffix]
    inode = entry.stat().st_ino
    assert train_tokenizer(corpus, 300).serialized == first.serialized and entry.stat().st_ino == inode
    entry.write_bytes(entry.read_bytes()[:-20])
    assert train_tokenizer(corpus, 300).serialized == first.serialized
    assert train_tokenizer(corpus, 301).vocab_size == 301


@pytest.mark.parametrize(
    "text", ["a", "\x03", "\u2581", "x" * 70_000, "".join(map(chr, range(0x4E00, 0x5E00)))], ids=range(5)
)
@pytest.mark.parametrize("size", [262, 1000])
def test_any_corpus_gets_a_lossless_tokenizer_no_larger_than_asked(text, size):
    trained = train_tokenizer(Corpus.from_texts([text]), size)
    assert trained.lossless and trained.vocab_size <= size


def test_words_in_a_long_paragraph_are_learned():
    assert len(train_tokenizer(Corpus.from_texts(["hedgehog " * 2000]), 300).encode("hedgehog")) == 1


def test_sampling_a_large_corpus_reaches_every_file(monkeypatch):
    monkeypatch.setattr(tokenizer_training, "SAMPLE_BYTES", 20_000)
    words = tokenizer_training._count_words(Corpus.from_texts(["early\n" * 30_000, "later\n" * 10_000]))
    assert [words["early"], words["later"]] == pytest.approx([2500, 833], rel=0.15)


def test_thinning_rare_words_keeps_their_weight(monkeypatch):
    monkeypatch.setattr(tokenizer_training, "_MOST_CHARACTERS", 20_000)
    thinned = tokenizer_training._thinned(Counter({"the": 500} | {f"w{i}": 1 for i in range(20_000)}))
    assert thinned["the"] == 500 and sum(map(len, thinned)) < 22_000
    assert sum(thinned.values()) == pytest.approx(20_500, rel=0.05)


def test_files_that_the_libraries_load_and_then_fail_on_are_refused(tokenizer, tmp_path):
    closed = tokenizers.Tokenizer(models.WordLevel({"<s>": 0, "a": 1}, unk_token="<unk>"))
    panics = json.loads(closed.to_str()) | {"normalizer": {"type": "Precompiled", "precompiled_charsmap": None}}
    files = {
        "closed.json": (closed.to_str().encode(), "no unknown token"),
        "panics.json": (json.dumps(panics).encode(), "not a tokenizer.json"),
        "flipped.model": (tokenizer.serialized.replace("\u2581the".encode(), b"\xe2\x96\x81th\xff"), "not a Sentence"),
    }
    for name, (content, cause) in files.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(UrchinError, match=f"{name}.*{cause}"):
            load_tokenizer(tmp_path / name)
