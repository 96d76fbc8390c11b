import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks.gpu import disagreement
from benchmarks.learners import jax_learner
from benchmarks.paper_method import dense_losses, scanned_voltage, weights_of
from benchmarks.peers import PEERS
from benchmarks.workloads import Size
from urchin.training import OptimiserConfig


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_the_gpu_check_sees_an_error_or_a_nan_in_any_array():
    good = np.array([1.0, 4.0]), np.zeros(2)
    assert disagreement(good, good) == 0
    assert disagreement((np.array([2.0, 4.0]), good[1]), good) == 0.25
    assert np.isnan(disagreement((good[0], np.array([0, np.nan])), good))


def test_the_gpu_command_loads_without_grain_and_says_when_there_is_no_gpu(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    done = python(
        "-c", "import runpy, sys; sys.modules['grain'] = None; runpy.run_module('benchmarks.gpu', {}, '__main__')"
    )
    assert done.returncode == 1
    assert "error: JAX sees no GPU" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("peer", [peer for peer in PEERS if peer.same_equations], ids=lambda peer: peer.package)
def test_a_peer_with_the_same_equations_trains_as_the_plain_scan_does(peer):
    pytest.importorskip(peer.package)
    size, optimiser = Size(neurons=16, vocab=32, batch=2, length=12), OptimiserConfig()

    def loss(weights, tokens, targets):
        return jax.vmap(lambda x, y: dense_losses(weights, x, y, scanned_voltage))(tokens, targets).mean()

    plain = jax_learner(loss, weights_of(size.model()), optimiser.build(5))
    theirs, settings = peer.code.learner(peer, size, False, weights_of(size.model()), optimiser, 5)
    before = plain.loss(*size.text())
    for learner in (plain, theirs):
        for _ in range(5):
            learner.train(*size.text())
    assert plain.loss(*size.text()) < before - 0.2
    assert theirs.loss(*size.text()) == pytest.approx(
        plain.loss(*size.text()), abs=1e-2 if "bfloat16" in settings else 1e-4
    )


@pytest.mark.slow
def test_the_gpu_command_passes_its_checks_when_emulated():
    done = python("-m", "benchmarks.gpu", "--interpret")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| passed |") == 3


@pytest.mark.slow
def test_a_quick_run_measures_every_headline(tmp_path):
    pytest.importorskip("spyx")
    done = python("-m", "benchmarks", "--quick", "--out", str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert "not measured" not in done.stdout
