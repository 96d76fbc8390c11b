import json
from pathlib import Path
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest

from urchin.config import convert
from urchin.models import GRUConfig, ModelConfig, parameter_roles
from urchin.models.classifier import SeriesClassifierConfig
from urchin.models.task_heads import build_classifier

STORED = json.loads((Path(__file__).parents[1] / "runs/stored/architectures-1.json").read_text())
KEY = jax.random.key(0)


def named_roles(model):
    leaves = jax.tree.leaves_with_path(parameter_roles(model))
    return {jax.tree_util.keystr(path, simple=True, separator="."): role for path, role in leaves}


@pytest.mark.parametrize("stored", STORED, ids=lambda stored: stored["model"]["kind"])
def test_every_array_of_the_built_in_architectures_has_its_role(stored):
    def expected(name):
        last = name.split(".")[-1]
        if last.startswith(("weight", "projection")):
            return "head" if name.startswith("head.") else "matrix"
        return {"embedding": "embedding", "strength": "lateral"}.get(last, "vector")

    model = eqx.filter_eval_shape(convert(stored["model"], ModelConfig).build, KEY)
    assert named_roles(model) == {name: expected(name) for name in stored["arrays"]}


def test_a_classifiers_head_is_a_head():
    series = named_roles(eqx.filter_eval_shape(SeriesClassifierConfig().build, KEY, 3, 2))
    assert (series["encoder.weight"], series["head.weight"], series["head.bias"]) == ("matrix", "head", "vector")
    text = named_roles(eqx.filter_eval_shape(lambda: build_classifier(GRUConfig().build(KEY), "glue", 2, KEY)))
    assert (text["backbone.embedding"], text["head.hidden.weight"]) == ("embedding", "head")


def test_a_plain_module_is_labelled_by_default_and_can_say_otherwise():
    class Mine(eqx.Module):
        lookup: eqx.nn.Embedding
        layers: tuple
        positions: jax.Array
        gains: jax.Array
        roles: ClassVar = {"positions": "embedding", "gains": "stacked"}

    def build():
        layers = jax.vmap(lambda key: (eqx.nn.Linear(2, 2, key=key), eqx.nn.LayerNorm(2)))(jax.random.split(KEY, 3))
        return Mine(eqx.nn.Embedding(4, 2, key=KEY), layers, jnp.ones((4, 2)), jnp.ones((3, 2)))

    found = named_roles(eqx.filter_eval_shape(build))
    assert {name: role for name, role in found.items() if role != "vector"} == {
        "lookup.weight": "embedding",
        "layers.0.weight": "matrix",
        "positions": "embedding",
    }
