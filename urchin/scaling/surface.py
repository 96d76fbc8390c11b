"""The parametric surface L = E + A / N^a + B / D^b, fitted by a summed Huber loss on ln L."""

import itertools
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import optax
import optimistix
from jaxtyping import Array

DELTA = 1e-3
STARTS = np.array(list(itertools.product(*[range(0, 26, 5)] * 2, np.linspace(-1, 1, 5), *[np.linspace(0, 2, 5)] * 2)))
"""Chinchilla's 4,500 starts for (ln A, ln B, ln E, a, b)."""
DESCENTS = 200
"""How many of them, those that fit best, BFGS descends from."""
CONVERGED = 1e-6
"""The largest gradient at which a fit has converged. One outlier pulls by DELTA."""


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
    """The best fit from Chinchilla's starts. Each bootstrap fit resamples the runs and starts from it."""
    logs, once = np.log([params, tokens]), np.ones(len(loss))
    centre = logs.mean(1)  # centred logarithms part each coefficient from its exponent
    runs = logs - centre[:, None], np.log(loss)
    starts = np.hstack([STARTS[:, :2] - STARTS[:, 3:] * centre, STARTS[:, 2:]])
    resampled = np.random.default_rng(seed).multinomial(len(loss), once / len(loss), resamples).astype(float)
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        promising = np.argsort(jax.jit(jax.vmap(_huber, (0, None)))(starts, (*runs, once)))[:DESCENTS]
        ends = jax.device_get([_descend(start, (*runs, once)) for start in starts[promising]])
        best, objective, _ = min(ends, key=lambda end: np.nan_to_num(end[1], nan=np.inf))
        refits = jax.device_get([_descend(best, (*runs, counts)) for counts in resampled])
    converged = [_named(point, centre) for point, _, gradient in refits if gradient <= CONVERGED]
    values = _named(best, centre)
    intervals = {name: _interval([fit[name] for fit in converged]) for name in values if len(converged) > 1}
    alpha = values.pop("alpha")
    return Surface(
        **values,
        alpha=alpha if values["a"] > 0 and values["b"] > 0 else None,
        objective=float(objective),
        resamples=resamples,
        converged=len(converged),
        intervals=intervals,
    )


def _huber(point: Array, runs: tuple[Array, Array, Array]) -> Array:
    """`runs` is the centred (ln N, ln D), ln L, and how often each run counts."""
    logs, log_loss, counts = runs
    predicted = jnp.exp(point[:2, None] - point[3:, None] * logs).sum(0) + jnp.exp(point[2])
    return counts @ optax.huber_loss(jnp.log(predicted), log_loss, delta=DELTA)


@jax.jit
def _descend(start: Array, runs: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    """Where BFGS ends, and the objective and the largest entry of its gradient there."""
    solver = optimistix.BFGS(rtol=1e-10, atol=1e-10)
    end = optimistix.minimise(lambda *at: _huber(*at) / DELTA, solver, start, runs, max_steps=2000, throw=False).value
    value, gradient = jax.value_and_grad(_huber)(end, runs)
    return end, value, jnp.abs(gradient).max()


@np.errstate(all="ignore")
def _named(point: np.ndarray, centre: np.ndarray) -> dict[str, float]:
    (scale_a, scale_b), (a, b) = np.exp(point[:2] + point[3:] * centre), point[3:]
    values = {"E": np.exp(point[2]), "A": scale_a, "B": scale_b, "a": a, "b": b, "alpha": b / (a + b)}
    return {name: float(value) for name, value in values.items()}


@np.errstate(all="ignore")
def _interval(sample: list[float]) -> Interval:
    low, high = np.percentile(sample, [2.5, 97.5]).tolist()
    return Interval(low, high, float(np.std(sample, ddof=1)))
