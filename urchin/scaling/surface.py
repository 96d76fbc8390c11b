"""The parametric surface L = E + A / N^a + B / D^b, fitted by a summed Huber loss on ln L."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from urchin.scaling.bfgs import Minima, minimise

DELTA = 1e-3
STARTS = np.array(list(itertools.product(*[range(0, 26, 5)] * 2, np.linspace(-1, 1, 5), *[np.linspace(0, 2, 5)] * 2)))
"""Chinchilla's 4,500 starts for (ln A, ln B, ln E, a, b)."""

AIM, CONVERGED = 1e-9, 1e-6
"""The gradient at which a descent stops, and the largest at which rounding may stop it. One outlier pulls by DELTA."""
BLOCK = 2**15
"""Residuals computed at once: few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class Interval:
    """The middle 95% of the bootstrap fits, and their standard deviation."""

    low: float
    high: float
    standard_error: float


@dataclass(frozen=True)
class Surface:
    """A fitted surface. `alpha` is b / (a + b), the exponent of the best size if C = 6 N D.

    It is None unless the loss falls with both size and tokens. `intervals` come from the `converged` of `resamples`
    bootstrap fits.
    """

    E: float
    A: float
    B: float
    a: float
    b: float
    alpha: float | None
    objective: float
    resamples: int = 0
    converged: int = 0
    intervals: dict[str, Interval] = field(default_factory=dict)

    def __call__(self, params: float, tokens: float) -> float:
        with np.errstate(all="ignore"):
            return float(self.E + self.A * np.power(params, -self.a) + self.B * np.power(tokens, -self.b))

    def best_params(self, flops: float) -> float | None:
        """The size with the lowest loss under C = 6 N D."""
        if self.alpha is None:
            return None
        with np.errstate(all="ignore"):
            ratio = np.divide(self.a * self.A, self.b * self.B)
            return float(ratio ** (1 / (self.a + self.b)) * (flops / 6) ** self.alpha)


def determines_surface(params: np.ndarray, tokens: np.ndarray) -> bool:
    """Whether there are more runs than unknowns, and size and tokens each vary without fixing the other."""
    distinct = np.unique(np.log([params, tokens]), axis=1)
    varied = distinct.shape[1] > 5 and all(len(np.unique(row)) > 2 for row in distinct)
    return varied and bool(abs(np.corrcoef(distinct)[0, 1]) < 0.995)


def fit_surface(params: np.ndarray, tokens: np.ndarray, loss: np.ndarray, resamples: int = 0, seed: int = 0) -> Surface:
    """The best fit from all of Chinchilla's starts. Each bootstrap fit resamples the runs and starts from it."""
    runs = _Runs(params, tokens, loss)
    ended = runs.descend(runs.centred(STARTS))
    best = ended.values.argmin()
    values = {name: float(value[0]) for name, value in runs.named(ended.points[[best]]).items()}
    alpha = values.pop("alpha") if values["a"] > 0 and values["b"] > 0 else None
    values.pop("alpha", None)

    counts = np.random.default_rng(seed).multinomial(len(loss), np.full(len(loss), 1 / len(loss)), resamples)
    refits = runs.descend(np.tile(ended.points[best], (resamples, 1)), counts)
    converged = refits.points[np.abs(refits.gradients).max(1) <= CONVERGED]
    with np.errstate(all="ignore"):
        intervals = {
            name: Interval(*map(float, (*np.percentile(sample, [2.5, 97.5]), sample.std(ddof=1))))
            for name, sample in runs.named(converged).items()
            if len(sample) > 1
        }
    objective = float(ended.values[best])
    return Surface(
        **values, alpha=alpha, objective=objective, resamples=resamples, converged=len(converged), intervals=intervals
    )


class _Runs:
    """The objective. Its logarithms are centred, which parts each coefficient from its exponent."""

    def __init__(self, params: np.ndarray, tokens: np.ndarray, loss: np.ndarray) -> None:
        logs = np.log([params, tokens])
        self.centre, self.log_loss = logs.mean(1), np.log(loss)
        self.by_size, self.by_tokens = (np.stack([np.ones_like(x), x.mean() - x]) for x in logs)

    def centred(self, points: np.ndarray) -> np.ndarray:
        return np.hstack([points[:, :2] - points[:, 3:] * self.centre, points[:, 2:]])

    def named(self, points: np.ndarray) -> dict[str, np.ndarray]:
        a, b = points[:, 3:].T
        with np.errstate(all="ignore"):
            scales = np.exp(points[:, :2] + points[:, 3:] * self.centre).T
            return {"E": np.exp(points[:, 2]), "A": scales[0], "B": scales[1], "a": a, "b": b, "alpha": b / (a + b)}

    def descend(self, starts: np.ndarray, counts: np.ndarray | None = None) -> Minima:
        """`counts` says, for each start, how often each run counts."""

        def objective(points: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, gradients = np.empty(len(points)), np.empty_like(points)
            stride = max(1, BLOCK // len(self.log_loss))
            for at in range(0, len(points), stride):
                rows = slice(at, at + stride)
                values[rows], gradients[rows] = self._huber(
                    points[rows], None if counts is None else counts[start[rows]]
                )
            return values, gradients

        with np.errstate(all="ignore"):  # a trial step may overflow, and the line search then shortens it
            return minimise(objective, starts, AIM)

    def _huber(self, points: np.ndarray, counts: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        size, tokens = np.exp(points[:, [0, 3]] @ self.by_size), np.exp(points[:, [1, 4]] @ self.by_tokens)
        floor = np.exp(points[:, 2])
        predicted = size + tokens + floor[:, None]
        residual = np.log(predicted) - self.log_loss
        clipped = residual.clip(-DELTA, DELTA)
        pull = clipped if counts is None else clipped * counts
        values = np.vecdot(pull, residual) - np.vecdot(pull, clipped) / 2
        pull = pull / predicted
        gradients = np.empty_like(points)
        gradients[:, [0, 3]], gradients[:, [1, 4]] = (pull * size) @ self.by_size.T, (pull * tokens) @ self.by_tokens.T
        gradients[:, 2] = pull.sum(1) * floor
        return values, gradients
