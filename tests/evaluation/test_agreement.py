import json

import equinox as eqx
import numpy as np

from tests.evaluation.conftest import read_task
from urchin.dynamics import Parallel
from urchin.evaluation.agreement import compare_rankings, compare_scores
from urchin.evaluation.ranking import rank
from urchin.models import Urchin
from urchin.runs.weights import save_weights


class Drifting(Urchin):
    """Stands in for a spike that rounding flips: its parallel features jump at the third token."""

    def __call__(self, state, tokens, valid=None, reset=None, *, mode, key=None):
        state, features, info = super().__call__(state, tokens, valid, reset)
        return state, features.at[2:].multiply(-1.0 if isinstance(mode, Parallel) else 1.0), info


def test_near_ties_and_larger_moves_are_told_apart():
    serial = np.array([[0, -1], [0, -1e-6], [0, -1], [0, 0], [0, -1], [0, -1]])
    parallel = np.array([[0, -1], [-1e-6, 0], [-2, -1], [0, -1e-7], [0, -3], [np.nan, -1]])
    agreement = compare_scores(serial, parallel)
    assert (agreement.predictions, agreement.moved) == (6, 3)
    near = {found.item: "near tie" in found.cause for found in agreement.differences}
    assert near == {1: True, 2: False, 3: True, 5: False}


def test_a_difference_is_traced_to_its_token(model, tokenizer, data):
    drifting, task = Drifting(model.embedding, model.region, model.head), read_task(data, "blimp")
    serial, parallel = rank(drifting, tokenizer, task), rank(drifting, tokenizer, task, Parallel())
    differences = compare_rankings(drifting, tokenizer, serial, parallel, Parallel()).differences
    assert [found.item for found in differences] == np.flatnonzero(serial.credit != parallel.credit).tolist() != []
    assert all("flipped a spike" in found.cause and "until token 2," in found.cause for found in differences)


def test_settled_sweeps_agree_and_too_few_are_blamed(urchin, run, data, model):
    coupled = eqx.tree_at(lambda m: m.region.synapse.strength, model, model.region.synapse.strength * 10)
    save_weights(run / "model.safetensors", coupled)
    found = json.loads(urchin("agree", run, "--data", data, "--tasks", "blimp", "--sweeps", 1, "--json").out)
    assert (found["settled"]["predictions"], found["settled"]["differing"]) == (20, 0)
    differences = found["1 sweeps"]["tasks"]["blimp"]["differences"]
    assert len(differences) == found["1 sweeps"]["differing"] > 0
    assert all("had not settled" in difference["cause"] for difference in differences)


def test_a_difference_that_settling_removes_is_put_down_to_the_sweeps():
    serial, fixed = np.array([[1.0, 0.0]] * 2), np.array([[0.0, 1.0]] * 2)
    removed, stays = compare_scores(serial, fixed, np.stack([serial[0], fixed[1]])).differences
    assert removed.cause.startswith("the sweeps had not settled")
    assert stays.cause.startswith("more than rounding")
