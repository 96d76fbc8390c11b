"""Scoring and sampling at batch 1, in a process that is pinned to one core before JAX starts."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import msgspec

from benchmarks import library
from benchmarks.paper_method import dense_losses, plain_sample, scanned_voltage, weights_of
from benchmarks.results import Figure, Work, rates
from benchmarks.setup import Setup
from benchmarks.workloads import Size
from urchin.dynamics import Parallel

_PINNED = """
import os, runpy
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
runpy.run_module("benchmarks.one_core", run_name="__main__")
"""


def one_core(setup: Setup) -> list[Figure]:
    """Run this module in a pinned process, and read its figures."""
    if not hasattr(os, "sched_setaffinity"):
        return [
            Figure(table, "urchin", None, note="this system cannot pin a process") for table in ("scoring", "sampling")
        ]
    request = msgspec.json.encode((setup.size._replace(batch=1, length=setup.scaled(2048)), setup.repeats))
    reply = subprocess.check_output([sys.executable, "-c", _PINNED], input=request, cwd=Path(__file__).parents[1])
    return msgspec.json.decode(reply, type=list[Figure])


def _measure(size: Size, repeats: int) -> list[Figure]:
    tuned = library.preset(size)
    model, weights = library.new_model(tuned), weights_of(size.model())
    tokens, targets = size.text()
    dense = partial(jax.jit(partial(dense_losses, voltage=scanned_voltage)), weights, tokens[0], targets[0])
    scoring = {
        "urchin": library.scoring(model, size),
        "urchin, parallel": library.scoring(model, size, Parallel(chunk=256))._replace(note="until settled"),
        "plain scan": Work(dense, size.length, "dense logits"),
    }
    length = size.length // 4
    plain = partial(jax.jit(partial(plain_sample, length=length)), weights, jax.random.key(0))
    sampling = {
        "urchin": library.generation(model, length),
        "urchin, factored head": library.generation(library.new_model(tuned.with_settings(library.FACTORED)), length),
        "plain scan": Work(plain, length, "jax.random.categorical"),
    }
    return rates("scoring", scoring, repeats) + rates("sampling", sampling, repeats)


if __name__ == "__main__":
    figures = _measure(*msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Size, int]))
    sys.stdout.buffer.write(msgspec.json.encode(figures))
