"""The sections that run on every core: matrix products, the core alone, training, and the grid of sizes."""

from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
from msgspec.structs import replace

from benchmarks import library
from benchmarks.paper_method import TRAINING_SWEEPS, paper_learner, swept_voltage, weights_of
from benchmarks.peers import PEERS, SPYX_SAME, TRANSFORMER, Peer
from benchmarks.ratios import PAPER
from benchmarks.results import Figure, Missing, Work, rates
from benchmarks.setup import Setup
from benchmarks.workloads import Size, both_passes, library_core
from urchin.dynamics import Mode, Parallel, Serial
from urchin.experiments.presets import PRESETS
from urchin.models import count
from urchin.training.machine import fastest_precision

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
    """The arithmetic limit."""
    return rates("matmul", {dtype: _large_product(setup, dtype) for dtype in ("float32", "bfloat16")}, setup.repeats)


def core(setup: Setup) -> list[Figure]:
    """Forward and backward through the recurrent core alone."""
    size = setup.size

    def ours(mode: Mode, note: str = "") -> Work:
        return Work(library_core(size, mode), size.tokens, note)

    def paper() -> Work:
        call = both_passes(jax.vmap(swept_voltage, (None, 0)), weights_of(size.model()).core, size.drive())
        return Work(call, size.tokens, "13 log-domain sweeps")

    contenders = {
        "urchin, serial": partial(ours, Serial()),
        "urchin, parallel": partial(ours, Parallel(TRAINING_SWEEPS), "13 sweeps"),
        "urchin, parallel until settled": partial(ours, Parallel(), "an untrained region"),
        PAPER: paper,
    }
    return _race(setup, "core", contenders | {peer.name: partial(_peer_core, setup, peer, size) for peer in PEERS})


def training(setup: Setup) -> list[Figure]:
    """Whole training steps, optimiser included."""
    size, tuned = setup.size, library.preset(setup.size)
    full = {"objective.products": "float32"}
    other = {"objective.products": "float32" if fastest_precision() == "bfloat16" else "bfloat16"}

    def paper() -> Work:
        call = partial(paper_learner(weights_of(size.model())).train, *size.text())
        return Work(call, size.tokens, "13 log-domain sweeps, dense loss")

    contenders = {
        "urchin, tuned": partial(library.training, tuned, size),
        "urchin, the other precision": partial(library.training, tuned.with_settings(other), size),
        "urchin, exact loss": partial(library.training, tuned.with_settings(library.EXACT), size),
        "urchin, exact in float32": partial(library.training, tuned.with_settings(library.EXACT | full), size),
        "urchin, paper preset": partial(library.training, library.preset(size, "paper"), size),
        PAPER: paper,
    }
    return _race(setup, "training", contenders | {peer.name: partial(peer_training, setup, peer) for peer in PEERS})


def flagship(setup: Setup) -> list[Figure]:
    """The flagship's steps, beside a Transformer's and beside one large product of as many multiplications."""
    config, size = library.flagship(setup.size, setup.quick)
    unsampled = max(size.vocab - config.objective.rivals, 0)
    flops = count(config.model).flops_per_token - 6 * unsampled * config.model.width

    def limit() -> Work:
        product = _large_product(setup, fastest_precision())
        return Work(product.call, 1e9 * product.amount / flops, f"{flops / 1e6:.1f} MFLOP a token, {product.note}")

    def transformer() -> Work | Missing:
        if missing := TRANSFORMER.missing:
            return missing
        from benchmarks.peers import torch_transformer

        learner, settings = torch_transformer.learner(config, size.counts(), 1000, not setup.quick)
        return Work(partial(learner.train, *size.text()), size.tokens, settings)

    ours = partial(library.training, config, size)
    contenders = {"urchin, flagship": ours, "its multiplications alone": limit, TRANSFORMER.name: transformer}
    return _race(setup, "flagship", contenders)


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


def _race(setup: Setup, table: str, contenders: dict[str, Callable[[], Work | Missing]]) -> list[Figure]:
    return rates(table, {name: prepare() for name, prepare in contenders.items() if setup.wants(name)}, setup.repeats)


def _large_product(setup: Setup, dtype: str) -> Work:
    side = setup.scaled(2048)
    left, right = jax.random.normal(jax.random.key(0), (2, side, side), dtype)
    product = jax.jit(partial(jnp.dot, preferred_element_type=jnp.float32))
    return Work(partial(product, left, right), 2e-9 * side**3, f"{side:,} square", "GFLOP/s")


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
