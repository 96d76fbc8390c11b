import equinox as eqx
import jax
import msgspec
import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from urchin.dynamics import Parallel, Serial
from urchin.evaluation.finetuning.batching import pack, shared_lengths
from urchin.evaluation.finetuning.encoding import Encoded, cut, encode
from urchin.evaluation.finetuning.prediction import span_logits
from urchin.evaluation.finetuning.tasks import Protocol
from urchin.models import EventsConfig, GRUConfig, TransformerConfig, UrchinConfig, count_parameters
from urchin.models.task_heads import build_classifier, embedding_of

MODELS = {
    "urchin": msgspec.convert({"vocab_size": 50, "region": {"neurons": 8}}, UrchinConfig),
    "tied gru": GRUConfig(vocab_size=50, width=8, embedding_width=8, tied=True),
    "transformer": TransformerConfig(vocab_size=50, width=8, depth=1, heads=1, context=16),
    "events": EventsConfig(vocab_size=50, width=8, depth=1, routes=2, frequent=4),
}


def random_texts(sizes, seed=0):
    rng = np.random.default_rng(seed)
    return [Encoded(rng.integers(0, 50, size), np.append(np.full(size - 1, -1), 0), 1) for size in sizes]


@given(st.integers(1, 40), st.integers(1, 40), st.integers(2, 40))
@settings(max_examples=200, derandomize=True, deadline=None)
def test_pairs_are_cut_as_the_tokenizers_library_cuts_them(first, second, room):
    reference = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
    reference.enable_truncation(room, strategy="longest_first")
    ids = reference.encode(["a"] * first, ["b"] * second, is_pretokenized=True).ids
    assert cut([first, second], room) == [ids.count(0), ids.count(1)]


def test_a_pair_has_a_separator_before_each_text_and_its_label_on_the_last_token(pretrained):
    tokenizer = pretrained.tokenizer
    (pair,) = encode(tokenizer, [("the cat", "dog")], Protocol())
    assert pair.tokens.tolist() == tokenizer.encode("\nthe cat\ndog")
    assert np.flatnonzero(pair.span == 0).tolist() == [len(pair.tokens) - 1]
    assert len(encode(tokenizer, [("the cat " * 400, "dog " * 400)], Protocol())[0].tokens) == 512


def test_each_word_owns_the_tokens_that_spell_it(pretrained):
    words = ["the", "zebra", "猫", "斑马", "3 000", "."]
    (sentence,) = encode(pretrained.tokenizer, [words], Protocol(head="tagger"))
    assert [pretrained.tokenizer.decode(sentence.tokens[sentence.span == n]).strip() for n in range(6)] == words
    assert encode(pretrained.tokenizer, [words], Protocol(head="tagger", length=4))[0].spans == 2


@pytest.mark.parametrize(("name", "mode"), [*((name, Serial()) for name in MODELS), ("urchin", Parallel())])
def test_a_packed_text_gets_the_logits_that_it_gets_alone_and_left_padded(name, mode):
    model = eqx.filter_jit(MODELS[name].build)(jax.random.key(0))
    classifier, texts = build_classifier(model, "glue", 3, jax.random.key(1)), random_texts([*range(1, 13)] * 2)

    @eqx.filter_jit
    def alone(tokens, valid):
        return classifier.head(model(model.rest(), tokens, valid)[1][-1], None)

    padded = [
        (np.pad(text.tokens, (12 - len(text.tokens), 0)), np.arange(12, 0, -1) <= len(text.tokens)) for text in texts
    ]
    # Only the order of float32 sums differs.
    np.testing.assert_allclose(span_logits(classifier, texts, mode), [alone(*row) for row in padded], atol=1e-4)


def test_the_vocabulary_head_is_left_out_unless_it_is_the_embedding():
    for name, kept in (("urchin", 0), ("tied gru", 50 * 8)):
        model = eqx.filter_jit(MODELS[name].build)(jax.random.key(0))
        backbone = build_classifier(model, "linear", 2, jax.random.key(1)).backbone
        assert count_parameters(backbone.head) == kept
        assert embedding_of(backbone).shape == (50, 8)


def test_a_long_task_is_mostly_text_in_few_shapes():
    rng = np.random.default_rng(0)
    texts = random_texts(np.clip(rng.lognormal(3.6, 0.45, 2000), 5, 512).astype(int))
    batches = [[texts[index] for index in rng.choice(2000, 32)] for _ in range(3120)]  # as many as MNLI takes
    shapes = [packed.tokens.shape for packed in pack(batches)]
    assert len(set(shapes)) <= 3
    assert sum(len(text.tokens) for batch in batches for text in batch) > 0.8 * np.prod(shapes, axis=1).sum()


def test_a_short_task_compiles_one_shape():
    assert set(shared_lengths(np.arange(100, 300)).tolist()) == {320}
