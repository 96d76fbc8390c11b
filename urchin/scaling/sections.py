"""The fits as titled tables, for the terminal and the report alike."""

from collections.abc import Iterator
from dataclasses import asdict

from urchin.scaling.fits import ArmFit, StudyFit
from urchin.scaling.isoflop import Profile

Row = dict[str, object]
Section = tuple[str, list[Row]]


def study_sections(fit: StudyFit) -> Iterator[Section]:
    """What compares the arms."""
    if fit.arms:
        yield "The best size grows as C^alpha", [_exponents(arm, found) for arm, found in fit.arms.items()]
    if fit.costs:
        yield "Nats lost to the RWKV backbone and to spiking", [_spaced(asdict(cost)) for cost in fit.costs]


def arm_sections(fit: ArmFit) -> Iterator[Section]:
    """One arm's fits. What it lacks is left out."""
    if fit.profiles:
        yield "IsoFLOP profiles", [_profile(profile) for profile in fit.profiles]
    if fit.frontier:
        yield "Frontier: best size = coefficient C^exponent", [_spaced(asdict(fit.frontier))]
        yield "Alpha by way of counting parameters", [_spaced(dict(fit.alpha_by_convention))]
        yield "Alpha from the first budgets", [{str(count): alpha for count, alpha in fit.alpha_by_budgets.items()}]
    jackknives = {"budget": fit.jackknife_budgets, "width": fit.jackknife_widths}
    if rows := [{"without one": name} | _spaced(asdict(found)) for name, found in jackknives.items() if found]:
        yield "Jackknife of alpha", rows
    if surface := fit.surface:
        yield (
            f"Surface L = E + A / N^a + B / D^b, with 95% intervals from the {surface.converged} of "
            f"{surface.resamples} bootstrap fits that converged",
            [
                {"parameter": name, "value": getattr(surface, name)}
                | (_spaced(asdict(surface.intervals[name])) if surface.intervals else {})
                for name in ("E", "A", "B", "a", "b", "alpha")
            ],
        )
    if fit.seeds:
        alphas = {f"alpha, seed {seed}": alpha for seed, alpha in fit.seeds.alphas.items()}
        yield "Seeds", [{"largest gap in loss": fit.seeds.loss_spread, **alphas}]
    if fit.firing:
        yield "Firing rate, and its rise with tokens per parameter", [_spaced(asdict(fit.firing))]
    if fit.extrapolation:
        yield "Extrapolation, by the frontier and by the surface", [_spaced(asdict(fit.extrapolation))]
    if fit.held_back:
        yield "Held-back run, predicted before it was trained", [_spaced(asdict(run)) for run in fit.held_back]


def rate_sections(fit: StudyFit) -> Iterator[Section]:
    """The pilot's fits."""
    rows: list[Row] = [
        {"arm": arm, "width": width, "best rate": pilot.vertices.get(width, "not inside the rates tried")}
        for arm, pilot in fit.rates.items()
        for width in sorted([*pilot.vertices, *pilot.rejected])
    ]
    if rows:
        yield "Learning rates", rows
    if laws := [{"arm": arm} | _spaced(asdict(pilot.law)) for arm, pilot in fit.rates.items() if pilot.law]:
        yield "Best rate = coefficient width^exponent", laws


def _exponents(arm: str, fit: ArmFit) -> Row:
    return {
        "arm": arm,
        "runs": fit.runs,
        "budgets fitted": f"{sum(profile.bound is None for profile in fit.profiles)} of {len(fit.profiles)}",
        "alpha": fit.alpha,
        "jackknife error": fit.jackknife_budgets and fit.jackknife_budgets.standard_error,
        "tokens' exponent": None if fit.alpha is None else 1 - fit.alpha,
        "alpha by surface": fit.surface and fit.surface.alpha,
    }


def _profile(profile: Profile) -> Row:
    optimum = profile.optimum
    return {
        "flops": profile.flops,
        "runs": profile.runs,
        "best run's loss": profile.best_loss,
        "loss at vertex": optimum and optimum.lowest,
        "curvature": optimum and optimum.curvature,
        "best size": optimum.vertex if optimum else profile.bound,
    }


def _spaced(fields: Row) -> Row:
    return {name.replace("_", " "): value for name, value in fields.items()}
