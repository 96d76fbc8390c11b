"""A toy model's scores against those that the official pipeline gave it."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import tokenizers

from tests.evaluation.conftest import read_task
from urchin.babylm import STRICT
from urchin.babylm.acquisition import context_surprisals, read_contexts
from urchin.data.tokenizer_formats import JsonTokenizer
from urchin.dynamics import Serial
from urchin.evaluation.ranking import rank
from urchin.models import DenseHead, Info, LanguageModel
from urchin.runs.text_model import TextModel

CHECKPOINTS = [f"chck_{millions}M" for millions in [*range(1, 10), *range(10, 101, 10)]]


class Toy(LanguageModel):
    embedding: jax.Array
    decay: jax.Array
    head: DenseHead

    def rest(self):
        return jnp.zeros_like(self.decay)

    def __call__(self, state, tokens, valid=None, reset=None, *, mode=None, key=None):
        state, features = jax.lax.scan(lambda h, x: (self.decay * h + x,) * 2, state, self.embedding[tokens])
        return state, features, Info()


class KeepsLineEnds(JsonTokenizer):
    """The toy's tokenizer spells a line end as text, where a run's turns it into the separator."""

    def encode_with_ends(self, texts):
        whole = tokenizers.Tokenizer.from_buffer(self.serialized).encode_batch(texts, add_special_tokens=False)
        return [(encoding.ids, [end for _, end in encoding.offsets]) for encoding in whole]

    def encode_batch(self, texts):
        return [encoding.ids for encoding in self._model.encode_batch_fast(texts)]


@pytest.fixture(scope="module")
def reference(real_data):
    return real_data / "eval_reference"


@pytest.fixture(scope="module")
def expected(reference):
    return json.loads((reference / "expected.json").read_text())


@pytest.fixture(scope="module")
def tokenizer_file(real_data):
    return (real_data / "tokenizers/babylm-2025-gpt-bert-strict-small/tokenizer.json").read_bytes()


@pytest.fixture(scope="module")
def tokenizer(tokenizer_file):
    return JsonTokenizer(tokenizer_file)


@pytest.fixture(scope="module")
def toy(reference):
    arrays = {name: values.astype(np.float32) for name, values in np.load(reference / "model.npz").items()}

    def at(checkpoint):
        bias = arrays["b"].copy()
        bias[0] += arrays["checkpoint_boost"][CHECKPOINTS.index(checkpoint)]
        embedding, decay, weight, bias = jax.device_put([arrays["E"], arrays["decay"], arrays["D"], bias])
        return Toy(embedding, decay, DenseHead(weight, bias))

    return at


def series(toy, tokenizer, names=CHECKPOINTS):
    checkpoints = {name: lambda name=name: TextModel(toy(name), tokenizer) for name in names}
    return TextModel(toy("chck_100M"), tokenizer, checkpoints=checkpoints)


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        pytest.param("blimp", "eval/fast_eval/blimp_fast", marks=pytest.mark.slow),
        ("blimp_supplement", "eval/full_eval/supplement_filtered"),
        ("ewok", "eval_reference/fixtures/full_eval/ewok_filtered"),
        ("comps", "eval_reference/fixtures/full_eval/comps"),
        ("global_piqa_parallel", "eval_reference/fixtures/full_eval/global_piqa_parallel"),
        ("global_piqa_nonparallel", "eval_reference/fixtures/full_eval/global_piqa_nonparallel"),
    ],
)
def test_ranking_matches_the_official_pipeline(real_data, expected, toy, tokenizer, tokenizer_file, name, folder):
    task = read_task((real_data / folder).parents[1], name, fast="fast" in folder)
    encoder = KeepsLineEnds(tokenizer_file) if name == "blimp_supplement" else tokenizer
    ranking, official = rank(toy("chck_100M"), encoder, task), expected["ranking"][folder]
    assert ranking.score == pytest.approx(official["score"], abs=0.05)
    assert ranking.groups.keys() == official["groups"].keys()
    for group, score in ranking.groups.items():
        # The pipeline breaks ties at random, which may cost an item. Without ties it only rounds.
        members = np.array([item.group == group for item in task.items])
        tied = (ranking.winners[members].sum(1) > 1).any()
        assert score == pytest.approx(official["groups"][group], abs=0.01 + tied * 100 / members.sum())


def test_reading_matches_the_official_pipeline(real_data, reference, expected, toy, tokenizer):
    scored = STRICT["reading"].measure(series(toy, tokenizer), real_data / "eval", Serial())
    ours, official = pd.DataFrame(scored.items), pd.read_csv(reference / "reading_surprisals.csv")
    np.testing.assert_allclose(ours[official.columns], official, atol=1e-3)
    assert scored.score.groups == pytest.approx(expected["reading"], abs=0.01)
    assert not scored.score.partial
    assert scored.score.variants["punctuation"].score == pytest.approx(9.2, abs=0.05)


def test_context_surprisals_match_the_official_pipeline(real_data, reference, toy, tokenizer):
    official = np.load(reference / "aoa_context_surprisals.npz")
    contexts = read_contexts(real_data / "eval/full_eval/aoa/cdi_childes.json")
    ours = context_surprisals(series(toy, tokenizer, list(official)), contexts)
    np.testing.assert_allclose(ours, list(official.values()), atol=1e-3)


@pytest.mark.slow
def test_age_of_acquisition_matches_the_official_pipeline(real_data, reference, expected, toy, tokenizer):
    scored = STRICT["aoa"].measure(series(toy, tokenizer), real_data / "eval", Serial())
    ours = pd.DataFrame(scored.items).set_index("word")
    official = pd.read_csv(reference / "aoa_words.csv", index_col="word").loc[ours.index]
    np.testing.assert_allclose(ours[CHECKPOINTS], official[CHECKPOINTS], atol=1e-3)
    np.testing.assert_allclose(ours["child_aoa"], official["child_aoa"], atol=1e-3)
    assert scored.score.score / 100 == pytest.approx(expected["aoa"]["r"], abs=0.02)


def test_entity_tracking_drops_items_that_mention_nothing(real_data):
    task = read_task(real_data / "eval", "entity_tracking_filtered")
    assert (len(task.items), len({item.group for item in task.items})) == (6780, 18)
