"""The sections that run on every core: matrix products, the core alone, training, and the grid of sizes."""

from functools import cache, partial

import jax
import jax.numpy as jnp
from msgspec.structs import replace

from benchmarks import library
from benchmarks.paper_method import TRAINING_SWEEPS, paper_learner, swept_voltage, weights_of
from benchmarks.peers import PEERS, SPYX_SAME, Peer
from benchmarks.results import Figure, Missing, Work, rates
from benchmarks.setup import Setup
from benchmarks.workloads import Size, both_passes, library_core
from urchin.dynamics import Parallel, Serial
from urchin.experiments.presets import PRESETS

GRID = {"neurons": (64, 512, 2048), "length": (16, 2048, 65536), "batch": (1, 256), "vocab": (512, 65536)}
QUICK_GRID = {"length": (4,)}
TASKS = {
    "neurons": ("training", "core", "scoring", "generation"),
    "length": ("training", "core", "scoring"),
    "batch": ("training", "core"),
    "vocab": ("training", "scoring", "generation"),
}
"""What each dimension can change."""


def matmul(setup: Setup) -> list[Figure]:
    """The arithmetic limit: one large product, summed in float32."""
    side = setup.scaled(2048)
    product = jax.jit(partial(jnp.dot, preferred_element_type=jnp.float32))
    calls = {}
    for dtype in ("float32", "bfloat16"):
        left, right = jax.random.normal(jax.random.key(0), (2, side, side), dtype)
        calls[dtype] = Work(partial(product, left, right), 2e-9 * side**3, f"{side:,} square", "GFLOP/s")
    return rates("matmul", calls, setup.repeats)


def core(setup: Setup) -> list[Figure]:
    """Forward and backward through the recurrent core alone."""
    size, weights = setup.size, weights_of(setup.size.model())
    log_domain = both_passes(jax.vmap(swept_voltage, (None, 0)), weights.core, size.drive())
    contenders = {
        "urchin, serial": Work(library_core(size, Serial()), size.tokens),
        "urchin, parallel": Work(library_core(size, Parallel(TRAINING_SWEEPS)), size.tokens, "13 sweeps"),
        "urchin, parallel until settled": Work(library_core(size, Parallel()), size.tokens, "an untrained region"),
        "the paper's method": Work(log_domain, size.tokens, "13 log-domain sweeps"),
    }
    return rates("core", contenders | {peer.name: _peer_core(setup, peer, size) for peer in PEERS}, setup.repeats)


def training(setup: Setup) -> list[Figure]:
    """Whole training steps, optimiser included."""
    size, tuned = setup.size, library.preset(setup.size)
    paper = partial(paper_learner(weights_of(size.model())).train, *size.text())
    contenders = {
        "urchin, tuned": library.training(tuned, size),
        "urchin, exact loss": library.training(tuned.with_settings(library.EXACT), size),
        "urchin, paper preset": library.training(library.preset(size, "paper"), size),
        "the paper's method": Work(paper, size.tokens, "13 log-domain sweeps, dense loss"),
    }
    return rates("training", contenders | {peer.name: peer_training(setup, peer) for peer in PEERS}, setup.repeats)


def peer_training(setup: Setup, peer: Peer) -> Work | Missing:
    """A peer's training step, with the exact loss and the `tuned` preset's optimiser."""
    if peer.missing:
        return peer.missing
    size, optimiser = setup.size, PRESETS["tuned"].optimiser
    learner, settings = peer.code.learner(peer, size, not setup.quick, weights_of(size.model()), optimiser, 1000)
    return Work(partial(learner.train, *size.text()), size.tokens, settings)


def grid(setup: Setup) -> list[Figure]:
    """One dimension at a time. A longer window takes rows from the batch, down to one."""

    @cache
    def measured(task: str, size: Size) -> list[Figure]:
        return rates("grid", _grid_work(setup, task, size), min(setup.repeats, 3))

    figures = []
    for axis, values in (QUICK_GRID if setup.quick else GRID).items():
        for value in sorted({*values, getattr(setup.size, axis)}):
            size = setup.size._replace(**{axis: value})
            if axis == "length":
                size = size._replace(batch=min(size.batch, max(1, setup.size.tokens // value)))
            figures += [replace(figure, at=(axis, value)) for task in TASKS[axis] for figure in measured(task, size)]
    return figures


def _grid_work(setup: Setup, task: str, size: Size) -> dict[str, Work | Missing]:
    tuned = library.preset(size)
    if task == "core":
        ours = Work(library_core(size, Serial()), size.tokens)
        return {"core": ours, "core in Spyx": _peer_core(setup, SPYX_SAME, size)}
    if task == "training":
        return {task: library.training(tuned, size, seconds_per_call=0.5)}
    model = library.new_model(tuned)
    return {task: library.scoring(model, size) if task == "scoring" else library.generation(model, 64)}


def _peer_core(setup: Setup, peer: Peer, size: Size) -> Work | Missing:
    if peer.missing:
        return peer.missing
    call, settings = peer.code.core(peer, size, not setup.quick)
    return Work(call, size.tokens, settings)
