"""IsoFLOP profiles: the best size at each budget, and how it grows with the budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from urchin.scaling.curves import Parabola, PowerLaw, fit_parabola, fit_power_law


@dataclass(frozen=True)
class Profile:
    """Loss against size at one budget.

    Args:
        flops: The budget.
        runs: How many runs it has.
        best_params: The size with the lowest measured loss, averaged over its runs.
        best_loss: That loss.
        optimum: The parabola, if it is accepted.
        bound: Otherwise, what the runs do show.
    """

    flops: float
    runs: int
    best_params: float
    best_loss: float
    optimum: Parabola | None
    bound: str | None


def fit_profile(flops: float, params: np.ndarray, loss: np.ndarray) -> Profile:
    """Accept the parabola only if it opens upward and both its vertex and the best run lie inside the sizes."""
    sizes, size_of_run = np.unique(params, return_inverse=True)
    means = np.bincount(size_of_run, loss) / np.bincount(size_of_run)
    lowest = np.flatnonzero(means == means.min())
    # Published losses are rounded. An end that only ties with an inner size does not show that the optimum is beyond.
    best = next((int(n) for n in lowest if 0 < n < len(sizes) - 1), int(lowest[0]))
    parabola = fit_parabola(params, loss)
    if len(sizes) < 3:
        bound = "unknown: fewer than three sizes"
    elif best == 0:
        bound = f"below {sizes[1]:.3g}: the smallest size has the lowest loss"
    elif best == len(sizes) - 1:
        bound = f"above {sizes[-2]:.3g}: the largest size has the lowest loss"
    elif parabola is None:
        bound = "unknown: the parabola has no minimum"
    elif parabola.vertex <= sizes[0]:
        bound = f"at most {sizes[0]:.3g}: the vertex is below the sizes"
    elif parabola.vertex >= sizes[-1]:
        bound = f"at least {sizes[-1]:.3g}: the vertex is above the sizes"
    else:
        bound = None
    return Profile(flops, len(loss), float(sizes[best]), float(means[best]), None if bound else parabola, bound)


def fit_profiles(runs: pd.DataFrame, size: str = "params") -> list[Profile]:
    """One arm's profiles, smallest budget first. Runs without a `tier_flops` take no part."""
    return [
        fit_profile(float(group["tier_flops"].to_numpy()[0]), group[size].to_numpy(), group["loss"].to_numpy())
        for _, group in runs.groupby("tier_flops")
    ]


def fit_frontier(profiles: Sequence[Profile]) -> PowerLaw | None:
    """N_opt = k C^alpha through the accepted budgets, if there are two."""
    points = [(profile.flops, profile.optimum.vertex) for profile in profiles if profile.optimum]
    return fit_power_law(*np.transpose(points)) if len(points) > 1 else None


def alpha_of(profiles: Sequence[Profile]) -> float | None:
    """The frontier's exponent."""
    frontier = fit_frontier(profiles)
    return None if frontier is None else frontier.exponent


@dataclass(frozen=True)
class Jackknife:
    """Alpha with one group of runs left out at a time."""

    groups: int
    low: float
    high: float
    mean: float
    standard_error: float


def jackknife(refits: Sequence[float | None]) -> Jackknife | None:
    """Sum up the refits. If one has no frontier, alpha hangs on that group and there is no honest interval."""
    if not refits or None in refits:
        return None
    alphas = np.array(refits, float)
    error = np.sqrt((len(alphas) - 1) * alphas.var())
    return Jackknife(len(alphas), *map(float, (alphas.min(), alphas.max(), alphas.mean(), error)))


def jackknife_budgets(profiles: Sequence[Profile]) -> Jackknife | None:
    """Leave out each accepted budget."""
    accepted = [profile for profile in profiles if profile.optimum]
    return jackknife([alpha_of(accepted[:n] + accepted[n + 1 :]) for n in range(len(accepted))])


def jackknife_widths(runs: pd.DataFrame) -> Jackknife | None:
    """Leave out each width."""
    widths = runs["width"].dropna().unique()
    return jackknife([alpha_of(fit_profiles(runs.loc[runs["width"] != width])) for width in widths])


@dataclass(frozen=True)
class LossLaw:
    """The best loss at a budget: floor + excess(flops)."""

    floor: float
    excess: PowerLaw

    def __call__(self, flops: float) -> float:
        return self.floor + self.excess(flops)


def fit_loss_law(profiles: Sequence[Profile]) -> LossLaw | None:
    """Fit the vertices' losses. The floor is zero unless four budgets leave a degree of freedom to check it."""
    points = [(profile.flops, profile.optimum.lowest) for profile in profiles if profile.optimum]
    if len(points) < 2 or min(loss for _, loss in points) <= 0:
        return None
    flops, loss = np.transpose(points)
    floors = np.linspace(0, loss.min(), 1000 if len(points) > 3 else 1, endpoint=False).tolist()
    laws = [LossLaw(floor, fit_power_law(flops, loss - floor)) for floor in floors]
    return min(laws, key=lambda law: sum((law(budget) - lowest) ** 2 for budget, lowest in points))
