"""BFGS from thousands of starts at once.

Each round evaluates one trial point for every unfinished start, wherever that start stands in its own line search.
The search brackets a step that meets the weak Wolfe conditions, which suits a loss that is nearly an absolute value.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""(points, the index of each one's start) to (values, gradients)."""

MOST_ROUNDS = 3000
MOST_TRIALS = 40
"""A line search that fails this often has reached the rounding error of the objective."""


class Minima(NamedTuple):
    """Where each start ended. The gradient tells whether that is a minimum."""

    points: np.ndarray
    values: np.ndarray
    gradients: np.ndarray


def minimise(objective: Objective, starts: np.ndarray, tolerance: float) -> Minima:
    """Descend from each row of `starts` until no entry of the gradient exceeds `tolerance`, or nothing descends."""
    count, size = starts.shape
    live, points = np.arange(count), starts.astype(float)
    values, gradients = objective(points, live)
    inverse = np.tile(np.eye(size), (count, 1, 1))
    direction, trials = -gradients, np.zeros(count, int)
    step, short, long = np.ones(count), np.zeros(count), np.full(count, np.inf)

    for _ in range(MOST_ROUNDS):
        live = live[(np.abs(gradients[live]).max(1) > tolerance) & (trials[live] < MOST_TRIALS)]
        if not len(live):
            break
        move = step[live, None] * direction[live]
        value, gradient = objective(points[live] + move, live)
        slope = np.vecdot(gradients[live], move)
        descends = (value < values[live] + 1e-4 * slope) & (slope < 0)
        flattens = np.vecdot(gradient, move) >= 0.9 * slope

        overshot, undershot, accepted = live[~descends], live[descends & ~flattens], descends & flattens
        long[overshot], short[undershot] = step[overshot], step[undershot]
        step[live] = np.where(np.isinf(long[live]), 2 * step[live], (short[live] + long[live]) / 2)
        trials[live] += 1

        moved = live[accepted]
        inverse[moved] = _update(inverse[moved], move[accepted], gradient[accepted] - gradients[moved])
        points[moved] += move[accepted]
        values[moved], gradients[moved] = value[accepted], gradient[accepted]
        direction[moved] = -np.vecdot(inverse[moved], gradients[moved, None])
        step[moved], short[moved], long[moved], trials[moved] = 1, 0, np.inf, 0
    return Minima(points, values, gradients)


def _update(inverse: np.ndarray, s: np.ndarray, y: np.ndarray) -> np.ndarray:
    """H <- (I - s y' / y's) H (I - y s' / y's) + s s' / y's."""
    scaled = s[:, :, None] / np.vecdot(s, y)[:, None, None]
    left = np.eye(s.shape[1]) - scaled * y[:, None, :]
    return left @ inverse @ left.mT + scaled * s[:, None, :]
