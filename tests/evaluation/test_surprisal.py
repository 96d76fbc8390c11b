import itertools
import math

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import tokenizers

from urchin.data.tokenizer_formats import JsonTokenizer
from urchin.errors import UrchinError
from urchin.evaluation.stimuli import read_stimuli
from urchin.evaluation.surprisal import region_surprisals
from urchin.models import DenseHead


def test_the_correction_follows_its_formula(model, tokenizer):
    ids = np.array([tokenizer.separator, *tokenizer.encode("the cat é.")])
    next_token = np.asarray(jax.jit(lambda x: jax.nn.softmax(model.head(model(model.rest(), x)[1])))(ids), float)
    boundary = next_token[
        :, [piece.startswith((b" ", b"\n", b"\t", b"\r", b"\v", b"\f")) for piece in tokenizer.pieces()]
    ].sum(1)
    cost = -np.log(next_token[np.arange(len(ids) - 1), ids[1:]])
    (found,) = region_surprisals(model, tokenizer, [["the", "cat", "é."]])
    assert found.tokens.tolist() == [1, 1, 4]  # a space, two bytes and the stop
    np.testing.assert_allclose(found.plain, [cost[0], cost[1], cost[2:].sum()], atol=1e-4)
    np.testing.assert_allclose(found.corrected, found.plain - np.diff(np.log(boundary[[0, 1, 2, -1]])), atol=1e-4)


@pytest.mark.parametrize("context", [[], ["b"]])
def test_corrected_probabilities_of_all_words_sum_to_one_and_plain_ones_do_not(model, context):
    vocabulary = tokenizers.Tokenizer(
        tokenizers.models.BPE({"<s>": 0, "a": 1, "b": 2, "Ġ": 3, "Ġa": 4, "Ġb": 5}, [("Ġ", "a"), ("Ġ", "b")])
    )
    vocabulary.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    shares = np.array([1e-9, 0.1, 0.1, 1e-12, 0.5, 0.3], np.float32)
    unigram = type(model)(
        model.embedding[:6], model.region, DenseHead(*jax.device_put([np.zeros((6, 8), np.float32), np.log(shares)]))
    )
    words = ["".join(letters) for length in range(1, 8) for letters in itertools.product("ab", repeat=length)]
    found = region_surprisals(unigram, JsonTokenizer(vocabulary.to_str().encode()), [[*context, w] for w in words])
    assert sum(math.exp(-item.corrected[-1]) for item in found) == pytest.approx(1, abs=1e-4)  # longer words: 0.2 ** 7
    if not context:
        assert sum(math.exp(-item.plain[-1]) for item in found) == pytest.approx(0.25, abs=1e-4)


def test_a_region_costs_what_its_words_do_and_an_empty_one_nothing(model, tokenizer):
    words, regions = region_surprisals(model, tokenizer, [["the", "cat", "sleeps"], ["", "the cat", "", "sleeps"]])
    np.testing.assert_allclose(regions.corrected, [0, words.corrected[:2].sum(), 0, words.corrected[2]])


def test_without_spaces_nothing_is_corrected(model, tokenizer):
    (found,) = region_surprisals(model, tokenizer, [["你", "好吗"]], joiner="")
    assert found.tokens.tolist() == [4, 6]
    np.testing.assert_array_equal(found.corrected, found.plain)


def test_entropy_is_that_of_the_next_token_before_the_word(model, tokenizer):
    ids = np.array([tokenizer.separator, *tokenizer.encode("the é. cat")])
    next_token = np.asarray(jax.jit(lambda x: jax.nn.softmax(model.head(model(model.rest(), x)[1])))(ids), float)
    (found,) = region_surprisals(model, tokenizer, [["the", "é.", "cat"]], entropy=True)
    np.testing.assert_allclose(found.entropy, scipy.stats.entropy(next_token[[0, 1, 5]], axis=1), atol=1e-4)


def test_pasted_text_and_lone_punctuation_cost_what_the_plain_text_does(model, tokenizer):
    pasted, plain = ["the\u200b", "cat\u2019s", "ca\xadfe\u0301", ",", "dog"], ["the", "cat's", "café,", "dog"]
    found, expected = region_surprisals(model, tokenizer, [pasted, plain])
    np.testing.assert_allclose(np.add.reduceat(found.corrected, [0, 1, 2, 4]), expected.corrected, atol=1e-5)
    (verbatim,) = region_surprisals(model, tokenizer, [pasted], verbatim=True)
    assert verbatim.tokens.sum() == len(tokenizer.encode(" ".join(pasted)))


def test_each_readers_row_gets_its_words_value_and_keeps_its_spelling(lm, tmp_path):
    rows = "reader,item,zone,word\nb,1,2,cat\u2019s\na,1,1,the\nb,1,1,the\na,1,2,cat's\n"
    (tmp_path / "s.csv").write_text(rows, encoding="utf-8")
    columns = read_stimuli(tmp_path / "s.csv").score(lm).columns
    (whole,) = region_surprisals(lm.model, lm.tokenizer, [["the", "cat's"]])
    assert columns["word"] == ["cat\u2019s", "the", "the", "cat's"]
    np.testing.assert_allclose(columns["surprisal"], whole.corrected[[1, 0, 0, 1]] / math.log(2), atol=1e-5)


def test_all_checkpoints_stand_in_one_table(urchin, run, lm, tmp_path):
    (stimuli := tmp_path / "s.txt").write_text("the cat\n")
    urchin("surprisal", run, stimuli, "--out", tmp_path / "all.csv", "--all-checkpoints", "--entropy")
    urchin("surprisal", run, stimuli, "--out", tmp_path / "one.csv", "--checkpoint", "chck_2M", "--entropy")
    table = pd.read_csv(tmp_path / "all.csv").set_index("checkpoint")
    assert table.index[::2].tolist() == ["chck_1M", "chck_2M", "chck_10M", "final"]
    assert table.loc["chck_2M"].reset_index(drop=True).equals(pd.read_csv(tmp_path / "one.csv"))
    assert table["entropy"].nunique() > 4
    with pytest.raises(UrchinError, match="no checkpoints"):
        read_stimuli(stimuli).score(lm, all_checkpoints=True)


def test_the_command_keeps_columns_and_writes_bits_from_a_fresh_state(urchin, run, tmp_path, model, tokenizer):
    stimuli, out = tmp_path / "in.csv", tmp_path / "out.csv"
    stimuli.write_text("item,surprisal,sentence\n007,high,the dog =sleeps\n008,low,the cat\n")
    urchin("surprisal", run, stimuli, "--out", out)
    table = pd.read_csv(out, dtype={"item": str})
    assert list(table)[3:] == ["word_index", "word", "urchin_surprisal", "surprisal_plain", "tokens"]
    assert table.iloc[2, :5].tolist() == ["007", "high", "the dog =sleeps", 3, "'=sleeps"]
    (alone,) = region_surprisals(model, tokenizer, [["the", "cat"]])
    np.testing.assert_allclose(table.iloc[3:, 5:7].T * math.log(2), [alone.corrected, alone.plain], atol=1e-4)
    with pytest.raises(SystemExit):
        urchin("surprisal", run, stimuli, "--out", stimuli)
    assert stimuli.read_text().count("\n") == 3
