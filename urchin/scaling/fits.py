"""Every fit of a study, arm by arm, as one record."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from urchin.errors import UrchinError
from urchin.scaling import isoflop
from urchin.scaling.curves import PowerLaw
from urchin.scaling.isoflop import Jackknife, LossLaw, Profile, alpha_of, fit_profiles
from urchin.scaling.rates import PilotFit, fit_pilot
from urchin.scaling.surface import Surface, determines_surface, fit_surface
from urchin.scaling.tables import SIZE_COLUMNS, by_arm


@dataclass(frozen=True)
class Seeds:
    """The largest gap in loss between seeds of one cell, and alpha from each seed's runs alone."""

    loss_spread: float
    alphas: dict[str, float | None]


@dataclass(frozen=True)
class Firing:
    """The range of firing rates, and their least-squares rise for ten times the tokens per parameter."""

    low: float
    high: float
    per_decade: float


@dataclass(frozen=True)
class Extrapolation:
    """The best size and its loss at another budget, by the frontier and by the surface, under C = 6 N D."""

    flops: float
    params: float | None
    loss: float | None
    params_surface: float | None
    loss_surface: float | None


@dataclass(frozen=True)
class HeldBack:
    """A run that no fit has seen, beside what was predicted for it."""

    flops: float
    params: float
    loss: float
    predicted_loss: float
    predicted_loss_surface: float


@dataclass(frozen=True)
class ArmFit:
    """One architecture's fits. What its runs cannot determine is None.

    `alpha` is the frontier's exponent if the runs have budgets, and otherwise the surface's.
    """

    runs: int
    alpha: float | None
    profiles: list[Profile]
    frontier: PowerLaw | None
    jackknife_budgets: Jackknife | None
    jackknife_widths: Jackknife | None
    alpha_by_convention: dict[str, float | None]
    alpha_by_budgets: dict[int, float | None]
    loss_law: LossLaw | None
    surface: Surface | None
    seeds: Seeds | None
    firing: Firing | None
    extrapolation: Extrapolation | None
    held_back: list[HeldBack]


@dataclass(frozen=True)
class Cost:
    """RWKV over the Transformer, and SpikeGPT over RWKV, in nats, each at its own optimum and by its best run."""

    flops: float
    backbone: float | None
    spiking: float | None
    backbone_best_run: float | None
    spiking_best_run: float | None


@dataclass(frozen=True)
class StudyFit:
    """A study's fits. `alpha` is that of `arm`, the first in the table."""

    alpha: float | None
    arm: str | None
    arms: dict[str, ArmFit]
    costs: list[Cost]
    rates: dict[str, PilotFit]


def fit_study(
    runs: pd.DataFrame | None,
    pilot: pd.DataFrame | None = None,
    *,
    resamples: int = 1000,
    extrapolate: float | None = None,
) -> StudyFit:
    """Fit the tables from `read_runs` and `read_pilot`.

    Args:
        runs: The grid. A row with a `predicted_loss` was held back, and is not fitted.
        pilot: The learning-rate pilot.
        resamples: Bootstrap fits of each surface.
        extrapolate: The budget to predict. By default, ten times the largest.
    """
    arms = {} if runs is None else {arm: fit_arm(rows, resamples, extrapolate) for arm, rows in by_arm(runs).items()}
    if arms and not any(fit.profiles or fit.surface for fit in arms.values()):
        raise UrchinError(
            "These runs determine no fit. Add a `tier_flops` column with each run's budget, or give at least six "
            "runs of an arm, with three sizes, three token counts and more than one ratio between them."
        )
    rates = {} if pilot is None else {arm: fit_pilot(rows) for arm, rows in by_arm(pilot).items()}
    first = next(iter(arms), None)
    return StudyFit(None if first is None else arms[first].alpha, first, arms, split_gap(arms), rates)


def fitted_rows(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that were not held back."""
    return runs.loc[runs["predicted_loss"].isna()]


def without_highest(runs: pd.DataFrame, count: int) -> pd.DataFrame:
    """The table without each arm's `count` highest losses."""
    kept = runs.loc[runs.groupby("arm")["loss"].rank(method="first", ascending=False) > count]
    if kept.empty:
        raise UrchinError(f"Dropping the {count} highest losses leaves no run. Drop fewer.")
    return kept


def fit_arm(rows: pd.DataFrame, resamples: int = 1000, extrapolate: float | None = None) -> ArmFit:
    """Fit one architecture's runs."""
    runs = fitted_rows(rows)
    params, tokens, loss = (runs[name].to_numpy() for name in ("params", "tokens", "loss"))
    profiles = fit_profiles(runs)
    frontier, loss_law = isoflop.fit_frontier(profiles), isoflop.fit_loss_law(profiles)
    surface = fit_surface(params, tokens, loss, resamples) if determines_surface(params, tokens) else None
    largest = profiles[-1].flops if profiles else float(np.max(6 * params * tokens, initial=0))
    held = rows.drop(index=runs.index)[["tier_flops", "params", "loss", "predicted_loss", "predicted_loss_surface"]]
    return ArmFit(
        runs=len(runs),
        alpha=alpha_of(profiles) if profiles or surface is None else surface.alpha,
        profiles=profiles,
        frontier=frontier,
        jackknife_budgets=isoflop.jackknife_budgets(profiles),
        jackknife_widths=isoflop.jackknife_widths(runs),
        alpha_by_convention={
            name: alpha_of(fit_profiles(runs, column)) for name, column in SIZE_COLUMNS.items() if column in runs
        },
        alpha_by_budgets={count: alpha_of(profiles[:count]) for count in range(2, len(profiles) + 1)},
        loss_law=loss_law,
        surface=surface,
        seeds=_seeds(runs),
        firing=_firing(runs),
        extrapolation=_extrapolation(extrapolate or 10 * largest, frontier, loss_law, surface),
        held_back=[HeldBack(*row) for row in held.to_numpy().tolist()],
    )


def split_gap(arms: dict[str, ArmFit]) -> list[Cost]:
    """The two costs at each budget where the arm `rwkv` meets `transformer` or `spikegpt`."""
    found = {(arm, profile.flops): profile for arm, fit in arms.items() for profile in fit.profiles}

    def gaps(worse: str, better: str, flops: float) -> tuple[float | None, float | None]:
        high, low = found.get((worse, flops)), found.get((better, flops))
        if high is None or low is None:
            return None, None
        at_vertex = high.optimum.lowest - low.optimum.lowest if high.optimum and low.optimum else None
        return at_vertex, high.best_loss - low.best_loss

    costs = []
    for flops in sorted({flops for _, flops in found}):
        backbone, spiking = gaps("rwkv", "transformer", flops), gaps("spikegpt", "rwkv", flops)
        if backbone[1] is not None or spiking[1] is not None:
            costs.append(Cost(flops, backbone[0], spiking[0], backbone[1], spiking[1]))
    return costs


def _seeds(runs: pd.DataFrame) -> Seeds | None:
    cells = [cell for _, cell in runs.groupby(["params", "tokens"]) if len(set(cell["seed"])) > 1]
    if not cells:
        return None
    alphas = {str(seed): alpha_of(fit_profiles(rows)) for seed, rows in runs.groupby("seed")}
    return Seeds(max(float(np.ptp(cell["loss"].to_numpy())) for cell in cells), alphas)


def _firing(runs: pd.DataFrame) -> Firing | None:
    spiking = runs.dropna(subset="firing_rate")
    decades, rates = np.log10((spiking["tokens"] / spiking["params"]).to_numpy()), spiking["firing_rate"].to_numpy()
    if len(decades) < 2 or np.ptp(decades) < 1e-6:
        return None
    return Firing(float(rates.min()), float(rates.max()), float(np.polyfit(decades, rates, 1)[0]))


def _extrapolation(
    flops: float, frontier: PowerLaw | None, loss_law: LossLaw | None, surface: Surface | None
) -> Extrapolation | None:
    size = None if surface is None else surface.best_params(flops)
    if frontier is None and not size:
        return None
    return Extrapolation(
        flops=flops,
        params=None if frontier is None else frontier(flops),
        loss=None if loss_law is None else loss_law(flops),
        params_surface=size,
        loss_surface=surface(size, flops / (6 * size)) if surface and size else None,
    )
