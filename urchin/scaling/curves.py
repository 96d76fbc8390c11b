"""The two curves that scaling fits are made of: a parabola in a logarithm, and a power law."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Parabola:
    """loss = lowest + curvature * ln(x / vertex)^2."""

    curvature: float
    vertex: float
    lowest: float

    def __call__(self, x: ArrayLike) -> np.ndarray:
        return self.lowest + self.curvature * np.log(np.divide(x, self.vertex)) ** 2


def fit_parabola(x: ArrayLike, loss: ArrayLike) -> Parabola | None:
    """Least squares in ln x. None without three values of x, or if the curve has no minimum anywhere near them."""
    logs = np.log(x)
    if len(np.unique(logs)) < 3:
        return None
    c2, c1, c0 = np.polyfit(logs - logs.mean(), np.asarray(loss), 2).tolist()
    if c2 <= 1e-12 or abs(c1) > 200 * c2:  # a straight line, but for rounding
        return None
    return Parabola(c2, math.exp(logs.mean() - c1 / (2 * c2)), c0 - c1**2 / (4 * c2))


@dataclass(frozen=True)
class PowerLaw:
    """y = coefficient * x^exponent. Two points always fit, so they have no R^2."""

    coefficient: float
    exponent: float
    r_squared: float | None = None

    def __call__(self, x: float) -> float:
        return self.coefficient * x**self.exponent


def fit_power_law(x: ArrayLike, y: ArrayLike) -> PowerLaw:
    """Unweighted regression of ln y on ln x."""
    log_x, log_y = np.log(x), np.log(y)
    slope, intercept = np.polyfit(log_x, log_y, 1).tolist()
    unexplained = np.var(log_y - slope * log_x)
    r_squared = float(1 - unexplained / log_y.var()) if len(log_x) > 2 and np.ptp(log_y) > 0 else None
    return PowerLaw(float(np.exp(intercept)), slope, r_squared)
