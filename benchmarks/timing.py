"""Time several calls side by side, with warm-up, repeats and spread."""

import math
import os
import statistics
import time
from collections.abc import Callable, Mapping

import jax
import msgspec

Call = Callable[[], object]
"""Does the work once. Any JAX arrays that it returns are waited for."""

clock: Callable[[], float] = time.perf_counter


class Timing(msgspec.Struct, frozen=True):
    """Seconds a call: the first one, which includes compilation, and each repeat after it."""

    first: float
    repeats: tuple[float, ...]

    @property
    def median(self) -> float:
        """The figure to quote."""
        return statistics.median(self.repeats)

    @property
    def spread(self) -> float:
        """Half the range of the repeats, as a share of their median."""
        return (max(self.repeats) - min(self.repeats)) / (2 * self.median)


def measure(calls: Mapping[str, Call], repeats: int = 5, shortest: float = 0.1) -> dict[str, Timing]:
    """Warm each call up, then time them in turns, so that a change in the machine's load touches all alike.

    Args:
        calls: What to time, by name.
        repeats: How many turns each call gets.
        shortest: A quick call is looped until a turn lasts about this many seconds.
    """
    first = {name: seconds(call) for name, call in calls.items()}
    loops = dict.fromkeys(calls, 1)
    turns: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            turn = seconds(call, loops[name])
            if not turns[name] and turn < shortest:  # too quick to trust: it only sizes the loop
                loops[name] = math.ceil(shortest / turn)
                turn = seconds(call, loops[name])
            turns[name].append(turn)
    return {name: Timing(first[name], tuple(turns[name])) for name in calls}


def fastest(calls: Mapping[str, Call]) -> str:
    """The name of the quickest call, each judged by its better of two turns."""
    if len(calls) == 1:
        return next(iter(calls))
    timings = measure(calls, repeats=2)
    return min(timings, key=lambda name: min(timings[name].repeats))


def cpu_seconds() -> float:
    """The CPU time of this process and of the commands that it has run."""
    return time.process_time() + sum(os.times()[2:4])


def seconds(call: Call, loops: int = 1) -> float:
    """The mean time of `loops` calls."""
    start = clock()
    for _ in range(loops):
        jax.block_until_ready(call())
    return (clock() - start) / loops
