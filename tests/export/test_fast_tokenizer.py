import gzip
import io
import re

import pytest
import sentencepiece
import tokenizers
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.analysis.untrained import TEXT, tokenizer
from urchin.data.corpus import open_corpus
from urchin.data.tokenizer import load_tokenizer
from urchin.data.tokenizer_formats import JsonTokenizer, SentencePieceTokenizer
from urchin.data.tokenizer_training import train_tokenizer
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.encoding import encode
from urchin.evaluation.finetuning.tasks import Protocol
from urchin.export.fast_tokenizer import spare_tokens, to_fast_tokenizer

PARTS = [*TEXT.split(), *"that \n\t\u2581\U0001f994\u0301", "\r\n", "  ", "<s>", "</s>", "<unk>", "<0x41>"]
TEXTS = st.lists(st.sampled_from(PARTS) | st.characters(codec="utf-8", exclude_characters="\r")).map("".join)


def saved(ours):
    return tokenizers.Tokenizer.from_str(to_fast_tokenizer(ours, spare_tokens(ours)).to_str())


def sentencepiece_model(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=iter(TEXT.splitlines()), model_writer=model, hard_vocab_limit=False, minloglevel=2, **options
    )
    return SentencePieceTokenizer(model.getvalue())


def byte_level():
    model = tokenizers.ByteLevelBPETokenizer(add_prefix_space=True)
    model.train_from_iterator([TEXT], vocab_size=280, show_progress=False)
    model.add_special_tokens(["<s>", "</s>"])
    return JsonTokenizer(model.to_str().encode())


@pytest.mark.parametrize("make", [tokenizer, byte_level])
def test_any_text_gets_our_ids_after_one_separator(make):
    ours = make()
    fast = saved(ours)

    @settings(max_examples=200, derandomize=True, deadline=None)
    @given(TEXTS)
    @example("\n\n the cat\r\n\u2581<s>\n")
    @example(" the\n the\n^ \n  the")
    @example("^ the <pad>")
    def check(text):
        added_space = make is tokenizer and re.match(r" [^ \r\n]", text)
        assert fast.encode(text).ids == [ours.separator, *ours.encode(text[1:] if added_space else text)]

    check()


def test_offsets_and_decoding_are_ours():
    text, fast = "the  cat 龙\n the end\nZ", saved(tokenizer())
    encoded = fast.encode(text, add_special_tokens=False)
    assert [end for _, end in encoded.offsets] == tokenizer().encode_with_ends([text])[0][1]
    assert fast.decode(encoded.ids, skip_special_tokens=False) == text


def test_a_pair_is_joined_and_cut_as_in_fine_tuning():
    pair, fast = ("the cat sat on the mat and ran", "the dog"), saved(tokenizer())
    fast.enable_truncation(8)
    assert fast.encode(*pair).ids == encode(tokenizer(), [pair], Protocol(length=8))[0].tokens.tolist()


def test_sentencepieces_own_defaults_convert():
    ours, text = sentencepiece_model(vocab_size=40), "  the ﬁrst  cats\nsat 龙龙 there "
    assert saved(ours).encode(text).ids == [ours.separator, *ours.encode(text)]


def test_a_tokenizer_that_would_give_other_ids_is_refused():
    with pytest.raises(UrchinError, match="same ids"):
        to_fast_tokenizer(sentencepiece_model(vocab_size=40, model_type="bpe", treat_whitespace_as_suffix=True))


@pytest.mark.parametrize("source", ["trained", "babylm-2025-gpt-bert-strict-small"])
def test_real_text_gets_our_ids(real_data, source):
    if source == "trained":
        ours = train_tokenizer(open_corpus(real_data / "corpora/en/dev/simple_wiki.txt.gz"), 4000)
    else:
        ours = load_tokenizer(real_data / "tokenizers" / source)
    files = sorted(real_data.glob("corpora/*/dev/*.gz"))
    texts = [gzip.decompress(file.read_bytes()).decode()[:10_000] for file in files] + ["a <s> b </s>\n<unk>"]
    assert [encoded.ids[1:] for encoded in saved(ours).encode_batch(texts)] == ours.encode_batch(texts)
