"""A plain `LanguageModel` of Equinox's own layers goes everywhere, and one that breaks the contract is refused."""

from __future__ import annotations

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import pytest
from jax import lax

import urchin
from tests.analysis.untrained import tokenizer
from urchin.analysis.operations import count_operations
from urchin.dynamics import CurrentBasedConfig, Region, RegionConfig, Serial
from urchin.dynamics.scans import shift
from urchin.models import DenseHead, Head, Info, ModelConfig, count, with_precision
from urchin.models.checks import check_model
from urchin.models.task_heads import build_classifier
from urchin.scaling.study import STUDIES

KEY = jax.random.key(0)


class Plain(urchin.LanguageModel):
    embedding: eqx.nn.Embedding
    region: Region
    convolution: eqx.nn.Conv1d
    activation: Callable
    dropout: eqx.nn.Dropout
    head: Head
    precision: jax.Array
    fault: str

    def rest(self):
        return self.region.rest(), jnp.zeros((1, self.head.width))

    def __call__(self, state, tokens, valid=None, reset=None, *, mode=Serial(), key=None):
        valid, reset = None if self.fault == "valid" else valid, None if self.fault == "reset" else reset
        x = jax.vmap(self.embedding)(tokens[::-1] if self.fault == "future" else tokens)
        neurons, activity = mode(self.region, state[0], self.precision * x, valid, reset)
        last, earlier = shift(state[1], x, valid, reset)
        mixed = jax.vmap(self.convolution)(jnp.stack([earlier, activity.voltage], -1))[..., 0]
        if self.fault == "branch":
            mixed = lax.cond(tokens[0] > 5, lambda: mixed @ self.region.weights, lambda: mixed)
        features = self.dropout(self.activation(mixed), key=key, inference=key is None)
        state = {"carry": state, "state": neurons}.get(self.fault, (neurons, last))
        return state, features, Info(() if self.fault == "info" else (activity,))


class PlainConfig(ModelConfig, tag="plain"):
    vocab_size: int = 300
    width: int = 4
    fault: str = ""
    remarks: list[str] = msgspec.field(default_factory=list)

    def build(self, key, log_unigram=None):
        table = eqx.nn.Embedding(self.vocab_size, self.width, key=key)
        head = eqx.nn.Linear(self.width, self.vocab_size, key=key)
        return Plain(
            table,
            RegionConfig(neurons=self.width).build(key),
            eqx.nn.Conv1d(self.width, self.width, 2, key=key),
            jnp.tanh,
            eqx.nn.Dropout(0.1),
            head if self.fault == "head" else DenseHead(head.weight),
            jnp.full((), 2.0),
            self.fault,
        )


def text_model(config=PlainConfig()):
    return urchin.TextModel(eqx.filter_jit(lambda: config.build(KEY))(), tokenizer(), config)


def test_a_sound_model_passes_and_its_parts_are_found():
    check_model(PlainConfig())
    model = text_model().model
    assert model.regions == (model.region,)
    assert with_precision(model, "bfloat16").precision is model.precision
    assert count(PlainConfig()).multiplying == 4 * 4 + 4 * 4 * 2 + 300 * 4
    narrowed = build_classifier(model, "linear", 2, KEY).with_embedding(jnp.ones((7, 4)))
    assert narrowed.backbone.embedding.weight.shape == (7, 4)
    assert eqx.filter_eval_shape(narrowed.backbone.rest)[1].shape == (1, 4)  # which reads the head's width
    assert STUDIES["laptop"].model_of("plain", 8).width == 8


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("future", "sees later tokens"),
        ("valid", "padded halves"),
        ("carry", "padded halves"),
        ("reset", "`reset`"),
        ("state", "its rest"),
        ("info", "Activity of each of its 1"),
        ("head", "a Linear as its head"),
    ],
)
def test_a_model_that_breaks_the_contract_is_refused_by_name(fault, words):
    with pytest.raises(urchin.UrchinError, match=f"PlainConfig, with its own Plain, .*{words}"):
        check_model(PlainConfig(fault=fault))


class Swapped(urchin.UrchinConfig, tag="swapped"):
    def build(self, key, log_unigram=None):
        neuron = CurrentBasedConfig().build(key, RegionConfig(neurons=self.region.neurons))
        return eqx.tree_at(lambda model: model.region.neuron, super().build(key, log_unigram), neuron)


def test_a_setting_that_a_swapped_neuron_drops_is_refused():
    kept = {"region.plasticity": {}, "region.delay": 2, "region.synapse.scale": 0.5}
    check_model(Swapped().with_settings(kept))
    for name, value in {"adaptation": {}, "neuron": "adex", "surrogate": "arctan"}.items():
        with pytest.raises(urchin.UrchinError, match=f"Swapped.build ignores region.{name}"):
            check_model(Swapped().with_settings(kept | {f"region.{name}": value}))


def test_a_convolution_is_counted():
    operations = count_operations(text_model().model, np.array([[3, 9]]))
    assert operations.dense - operations.head == 4 * 4 + 4 * 4 * 2
    assert operations.effective_macs - operations.head == 4 * 4 * 1.5  # the first token has no earlier one


def test_a_page_says_what_it_cannot_count(tmp_path):
    lm = urchin.lesion(text_model(PlainConfig(fault="branch")), 0)
    page = urchin.write_report(lm, tmp_path / "page.html", text="the cat sat").read_text(encoding="utf-8")
    assert "A matmul inside cond cannot be counted" in page


def test_it_exports_both_ways(tmp_path):
    lm = text_model()
    urchin.export_stablehlo(lm, tmp_path / "step")
    assert "convolution" in (tmp_path / "step/step.mlir").read_text()
    urchin.export_huggingface(lm, tmp_path / "hf")
    assert '"urchin_embedding": "embedding.weight"' in (tmp_path / "hf/config.json").read_text()
    assert eqx.tree_equal(urchin.load(tmp_path / "hf").model, lm.model)
