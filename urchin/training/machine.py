"""What this machine is quick at, and what it can hold."""

import os
import timeit
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jaxtyping import Array

from urchin.dynamics import Fused, Mode, Region, RegionState, Serial, fused_applies
from urchin.dynamics.modes import Result
from urchin.dynamics.scans import Mask
from urchin.errors import UrchinError
from urchin.kernels.matmul import Precision

WORTH_ROUNDING = 1.3
"""Processors with bfloat16 instructions multiply about twice as fast with them, and the others no faster."""


@cache
def fastest_precision() -> Precision:
    """A processor is timed, because its flags do not say whether XLA has a kernel for its instructions."""
    if jax.default_backend() != "cpu":
        return "bfloat16"

    def trial(precision: Precision) -> Any:
        # Large, rounded and on the device already: with several cores, anything less is mostly overhead.
        with jax.ensure_compile_time_eval():  # an objective may ask while it is traced
            square = jax.device_put(np.ones((1024, 1024), jnp.dtype(precision)))
        compiled = jax.jit(partial(jnp.dot, preferred_element_type=jnp.float32)).lower(square, square).compile()
        return lambda: compiled(square, square).block_until_ready()

    trials = trial("float32"), trial("bfloat16")
    full, rounded = np.min([[timeit.timeit(each, number=1) for each in trials] for _ in range(10)], axis=0)
    return "bfloat16" if full > WORTH_ROUNDING * rounded else "float32"


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def can_fuse(regions: Sequence[Region]) -> bool:
    """Whether the GPU kernel of the serial mode runs any of these regions here."""
    return jax.default_backend() == "gpu" and any(map(fused_applies, regions))


class FastestSerial(Mode):
    """The GPU kernel for each region that it can run, and the ordinary scan for the others."""

    def run(self, region: Region, state: RegionState, drive: Array, valid: Mask, reset: Mask) -> Result:
        return (Fused() if can_fuse([region]) else Serial()).run(region, state, drive, valid, reset)


def require_memory(compiled: jax.stages.Compiled) -> None:
    """Refuse a program that would not fit. An accelerator says so itself, but an operating system just kills."""
    if jax.default_backend() != "cpu" or (sizes := compiled.memory_analysis()) is None:
        return
    needed, free = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes, free_memory()
    if needed > free:
        raise UrchinError(
            f"Training needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are free. "
            "Use a smaller model, batch or length, or take each batch in parts with --set accumulate=4."
        )


def free_memory() -> int:
    """Bytes, swap included, within the limits that a container or a cluster job sets through control groups."""
    limits, own = [psutil.virtual_memory().available + psutil.swap_memory().free], Path("/proc/self/cgroup")
    if own.exists():
        group = Path("/sys/fs/cgroup", own.read_text().rpartition("0::/")[2].strip())
        files = [file for folder in (group, *group.parents) if (file := folder / "memory.max").exists()]
        limits += [int(limit) for file in files if (limit := file.read_text().strip()).isdecimal()]
    return min(limits)
