import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import urchin
from urchin.data.corpus import Corpus
from urchin.inference.generation import Sampling, generate
from urchin.inference.scoring import windows
from urchin.models import DenseHead
from urchin.models.factored_head import FactoredHeadConfig

CHANCES = np.array([0.05, 0.5, 0.0, 0.3, 0.15])


@pytest.fixture(scope="module")
def trained(finished_run):
    return urchin.load(finished_run)


def plain_bits(trained, text):
    ids = jnp.array([trained.tokenizer.separator, *trained.tokenizer.encode(text)])
    model = trained.model
    logits = model.head(model(model.rest(), ids[:-1])[1])
    return np.float64(-jax.nn.log_softmax(logits)[jnp.arange(len(logits)), ids[1:]]) / math.log(2)


def test_a_score_is_every_token_once_with_state_carried_through_each_document(trained, english_file):
    long = english_file.read_text(encoding="utf-8")[:7000] + "\n"
    short = "= = = Égal = = =\n你好 <s>\n"
    bits = plain_bits(trained, long), plain_bits(trained, short)
    assert len(bits[0]) > 2048
    score = trained.score(Corpus.from_texts({"a": long + short, "b": short}))
    assert score.tokens == len(bits[0]) + 2 * len(bits[1])
    assert score.bytes == len((long + 2 * short).encode())
    assert score.bits_per_byte == pytest.approx((bits[0].sum() + 2 * bits[1].sum()) / score.bytes, rel=1e-5)
    assert score.files["b"] == pytest.approx(bits[1].sum() / len(short.encode()), rel=1e-5)


def test_the_parallel_mode_scores_the_same_and_says_if_it_has_not_settled(trained, english_file):
    serial, settled = trained.score(english_file), trained.score(english_file, urchin.Parallel(chunk=256))
    assert settled.bits_per_byte == pytest.approx(serial.bits_per_byte, rel=1e-5)
    assert (serial.sweeps, settled.unsettled_spikes) == (0, 0)
    assert settled.sweeps > 1
    assert trained.score(english_file, urchin.Parallel(1)).unsettled_spikes > 0


def test_a_stream_of_lines_is_one_text_and_is_read_only_as_needed(trained):
    lines = iter(["The first line.\r\n", "", "a name is bound\n", "never read"])
    stream = trained.stream(lines)
    bits = np.concatenate([next(stream).bits for _ in range(3)])
    np.testing.assert_allclose(bits, plain_bits(trained, "The first line.\n\na name is bound\n"), atol=1e-4)
    assert next(lines) == "never read"
    assert len(trained.surprisal("").bits) == 0


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(), CHANCES),
        (Sampling(temperature=0.5), CHANCES**2),
        (Sampling(temperature=0.0), [0, 1, 0, 0, 0]),
        (Sampling(top_k=2), [0, 0.5, 0, 0.3, 0]),
        (Sampling(top_p=0.81), [0, 0.5, 0, 0.3, 0.15]),
        (Sampling(top_p=0.79), [0, 0.5, 0, 0.3, 0]),
        (Sampling(top_p=1e-9), [0, 1, 0, 0, 0]),
    ],
)
@pytest.mark.parametrize("make", [DenseHead, lambda *rows: FactoredHeadConfig().build(jax.random.key(0), *rows)])
def test_tokens_are_drawn_with_the_right_chances(sampling, expected, make):
    places = np.array([0, 127, 128, 200, 299])
    head = make(jnp.zeros((300, 2)), jnp.full(300, -1e4).at[places].set(np.log(CHANCES + 1e-45)))
    grid = jnp.float32(np.stack(np.meshgrid(*2 * [np.arange(200) / 200]), -1).reshape(-1, 2))
    drawn = np.bincount(jax.jit(jax.vmap(lambda uniform: sampling(head, jnp.zeros(2), uniform)))(grid), minlength=300)
    expected = np.array(expected) / np.sum(expected)
    np.testing.assert_allclose(drawn[places] / len(grid), expected, atol=0.01)  # two steps of the grid
    assert drawn[places[expected > 0]].sum() == len(grid)


@pytest.mark.parametrize("length", [2, 16, 40])
def test_greedy_generation_follows_the_whole_sequence_logits(trained, length):
    model, prompt = trained.model, list(range(1, length + 1))
    drawn = np.concatenate(list(generate(model, prompt, 70, jax.random.key(0), Sampling(temperature=0.0))))
    features = model(model.rest(), jnp.array([*prompt, *drawn[:-1]]))[1]
    np.testing.assert_array_equal(model.head(features).argmax(1)[length - 1 :], drawn)


@pytest.mark.parametrize("prompt", ["", "The 名字\nis"])
def test_generated_text_is_what_the_tokenizer_would_decode(trained, prompt):
    tokenizer = trained.tokenizer
    # Many line ends and stray bytes, which are the hard cases.
    bias = jnp.zeros(tokenizer.vocab_size).at[tokenizer.separator].set(3).at[tokenizer.unknown].set(-99)
    wild = urchin.TextModel(
        eqx.tree_at(lambda model: model.head.bias, trained.model, bias.at[2:130].set(-99)), tokenizer
    )
    ids = [tokenizer.separator, *tokenizer.encode(prompt)]
    drawn = np.concatenate(list(generate(wild.model, ids, 150, jax.random.key(3))))
    text = prompt + wild.generate(prompt, 150, seed=3)
    assert text.count("\n") > 2
    assert text.replace("\ufffd", "") == tokenizer.decode([*ids[1:], *drawn]).replace("\ufffd", "")


def test_the_first_token_can_be_confined(trained):
    drawn = np.concatenate(list(generate(trained.model, [1, 2], 70, jax.random.key(0), first_among=[7, 9])))
    assert len(drawn) == 70
    assert drawn[0] in (7, 9)
    assert not np.isin(drawn[1:], (7, 9)).all()


@pytest.mark.parametrize("length", [1, 17, 100, 200, 1500, 2100])
def test_a_text_is_padded_by_less_than_half_or_sixteen_tokens(length):
    cut = list(windows(np.arange(length)))
    np.testing.assert_array_equal(np.concatenate([tokens[valid] for valid, tokens in cut]), np.arange(length))
    assert sum(len(valid) for valid, _ in cut) < max(1.5 * length, length + 16)


def test_a_seed_decides_the_text(trained):
    first = trained.generate("The", 100, seed=1)
    assert first.startswith(trained.generate("The", 30, seed=1).rstrip("\ufffd"))
    assert first != trained.generate("The", 100, seed=2)


@pytest.mark.parametrize("option", [{"temperature": -1.0}, {"temperature": math.nan}, {"top_k": 0}, {"top_p": 1.5}])
def test_nonsense_sampling_options_are_refused(trained, option):
    with pytest.raises(urchin.UrchinError, match="must be"):
        trained.generate(**option)


def test_a_prompts_last_space_begins_the_next_word(finished_run):
    lm = urchin.load(finished_run)
    greedy = lm.generate("of", 5, temperature=0)
    assert greedy.startswith(" ")
    assert lm.generate("of ", 5, temperature=0) == greedy[1:]
