import itertools
import math

import jax
import numpy as np
import pandas as pd
import pytest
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


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("s.txt", "\ufeffthe cat\r\n\r\nNone  sleep", {}),
        ("s.txt", "id\tsentence\n1\tthe cat\n2\tNone sleep\n", {}),
        ("s.csv", "Study 1\nItem;Sentence;RT\n1;the cat;0,5\n1;None sleep;1,5\n", {}),
        ("s.csv", "item,cond,word\n1,a,the\n1,a,cat\n1,b,None\n1,b,sleep\n", {}),
        ("s.csv", "sentence,word\nthe cat,the\nthe cat,cat\nNone sleep,None\nNone sleep,sleep\n", {}),
        ("s.tsv", "item\tregion\ttext\n1\t1\tthe\n1\t2\tcat\n2\t1\tNone\n2\t2\tsleep\n", {}),
        ("s.csv", "n,w\n1,the\n1,cat\n2,None\n2,sleep\n", {"regions": "w", "item": ["n"]}),
        ("s.csv", "sentence,word\nthe cat,cat\nNone sleep,sleep\n", {"sentences": "sentence"}),
        ("s.jsonl", '{"text": "the cat"}\n{"text": "None sleep"}', {}),
    ],
)
def test_every_layout_gives_the_same_items(tmp_path, name, text, options):
    (tmp_path / name).write_bytes(text.encode())
    assert read_stimuli(tmp_path / name, **options).items == [["the", "cat"], ["None", "sleep"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("word\nthe\ncat\n", "--item COLUMN"),
        ("item,word\n1,the\n2,a\n1,cat\n2,dog\n", "line 4: item 1 comes back"),
        ("item,kind,position,word\n1,a,1,the\n1,a,2,cat\n1,b,1,a\n", "line 4: the position goes back"),
        ("item,word\n1,the\n,cat\n", "line 3: `item` is empty"),
        ("item,sentence,word\n1,the cat,cat\n", "line 2: this row could be a sentence"),
        ("item,region,phrase\n1,1,the cat\n", "--regions COLUMN"),
        ("item,phrase\n1,the cat\n", "no column `word`"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(UrchinError, match=message):
        read_stimuli(tmp_path / "s.csv")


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
