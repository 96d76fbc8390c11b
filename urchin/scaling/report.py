"""A study's report: the tables and the plots, on one page."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from urchin.analysis.pages import Page
from urchin.scaling.curves import fit_parabola
from urchin.scaling.fits import ArmFit, StudyFit, fitted_rows
from urchin.scaling.rates import PilotFit
from urchin.scaling.sections import Section, arm_sections, rate_sections, study_sections
from urchin.scaling.tables import by_arm


def write_report(path: str | Path, fit: StudyFit, runs: pd.DataFrame | None, pilot: pd.DataFrame | None = None) -> None:
    """Write the page for `fit` and the tables that it was made from. No file of the user's is replaced."""
    report_page(fit, runs, pilot).write(path)


def report_page(fit: StudyFit, runs: pd.DataFrame | None, pilot: pd.DataFrame | None) -> Page:
    """The page that `write_report` writes."""
    page = Page("Scaling study")
    if runs is not None:
        page.heading("Overview")
        _add_tables(page, study_sections(fit))
        if any(arm.frontier for arm in fit.arms.values()):
            with page.figure(
                "Each accepted budget's vertex, and the fitted laws. A star is a held-back run."
            ) as figure:
                left, right = figure.subplots(1, 2)
                plot_frontiers(left, right, fit)
        for arm, rows in by_arm(runs).items():
            page.heading(f"Arm: {arm}")
            _add_arm_plots(page, fit.arms[arm], fitted_rows(rows))
            _add_tables(page, arm_sections(fit.arms[arm]))
    if pilot is not None:
        page.heading("Learning-rate pilot")
        for arm, rows in by_arm(pilot).items():
            with page.figure(f"Arm {arm}: loss against peak rate at each width, and the best rates.") as figure:
                left, right = figure.subplots(1, 2)
                _plot_pilot(left, right, fit.rates[arm], rows)
        _add_tables(page, rate_sections(fit))
    return page


def _add_tables(page: Page, sections: Iterable[Section]) -> None:
    for title, rows in sections:
        page.paragraph(f"{title}:")
        page.table(rows)


def _add_arm_plots(page: Page, fit: ArmFit, runs: pd.DataFrame) -> None:
    if fit.profiles:
        with page.figure("IsoFLOP profiles. A budget without a curve has no inner minimum.", height=4) as figure:
            plot_profiles(figure.subplots(), fit, runs)
    if surface := fit.surface:
        with page.figure("Each run's loss, and how far the surface misses it.") as figure:
            left, right = figure.subplots(1, 2)
            dots = left.scatter(runs["params"], runs["tokens"], c=runs["loss"], s=14)
            left.set(xscale="log", yscale="log", xlabel="parameters", ylabel="tokens")
            figure.colorbar(dots, label="loss")
            predicted = [surface(*run) for run in zip(runs["params"], runs["tokens"], strict=True)]
            right.plot(predicted, runs["loss"] - predicted, ".")
            right.axhline(0, color="grey", linewidth=0.5)
            right.set(xlabel="the surface's loss", ylabel="measured minus fitted")
    if fit.firing:
        with page.figure("Firing rate against tokens per parameter. Colour is log10 of the size.", 6) as figure:
            axes = figure.subplots()
            dots = axes.scatter(runs["tokens"] / runs["params"], runs["firing_rate"], c=np.log10(runs["params"]))
            axes.set(xscale="log", xlabel="tokens per parameter", ylabel="firing rate")
            figure.colorbar(dots)


def plot_profiles(axes: Axes, fit: ArmFit, runs: pd.DataFrame) -> None:
    """One arm's loss against size at each budget, with the accepted parabolas."""
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(fit.profiles)))
    for profile, colour in zip(fit.profiles, colours, strict=True):
        own = runs.loc[runs["tier_flops"] == profile.flops]
        axes.plot(own["params"], own["loss"], "o", color=colour, markersize=4, label=f"{profile.flops:.2g}")
        if parabola := profile.optimum:
            sizes = np.geomspace(own["params"].min(), own["params"].max())
            axes.plot(sizes, parabola(sizes), color=colour)
            axes.plot(parabola.vertex, parabola.lowest, "kx")
    axes.set(xscale="log", xlabel="parameters", ylabel="loss (nats a token)")
    axes.legend(title="FLOPs", loc="upper left", bbox_to_anchor=(1, 1))


def plot_frontiers(sizes: Axes, losses: Axes, fit: StudyFit) -> None:
    """Each arm's best size and best loss against the budget. A star is a held-back run."""
    for index, (arm, found) in enumerate(fit.arms.items()):
        if found.frontier is None:
            continue
        colour, optima = f"C{index}", {each.flops: each.optimum for each in found.profiles if each.optimum}
        span = np.geomspace(min(optima), max([*optima, *(run.flops for run in found.held_back)]))
        label = f"{found.frontier.exponent:.3f}, " + arm.replace("$", r"\$")
        sizes.plot(list(optima), [optimum.vertex for optimum in optima.values()], "o", color=colour, label=label)
        sizes.plot(span, [found.frontier(flops) for flops in span], color=colour)
        losses.plot(list(optima), [optimum.lowest for optimum in optima.values()], "o", color=colour)
        if found.loss_law:
            losses.plot(span, [found.loss_law(flops) for flops in span], color=colour)
        for run in found.held_back:
            sizes.plot(run.flops, run.params, "*", color=colour, markersize=11)
            losses.plot(run.flops, run.loss, "*", color=colour, markersize=11)
    sizes.set(xscale="log", yscale="log", xlabel="FLOPs", ylabel="best size")
    losses.set(xscale="log", xlabel="FLOPs", ylabel="best loss (nats a token)")
    sizes.legend(title="alpha", loc="upper left", bbox_to_anchor=(1, 1))


def _plot_pilot(curves: Axes, law: Axes, fit: PilotFit, pilot: pd.DataFrame) -> None:
    for width, runs in pilot.groupby("width"):
        rates, loss = runs["lr"].to_numpy(), runs["loss"].to_numpy()
        (dots,) = curves.plot(rates, loss, "o", label=f"{width:g}")
        if width in fit.vertices and (parabola := fit_parabola(rates, loss)):
            span = np.geomspace(rates.min(), rates.max())
            curves.plot(span, parabola(span), color=dots.get_color())
    curves.set(xscale="log", xlabel="peak rate", ylabel="loss (nats a token)")
    curves.legend(title="width")
    law.set_visible(bool(fit.vertices))
    if fit.vertices:
        law.loglog(list(fit.vertices), list(fit.vertices.values()), "ko")
        law.set(xlabel="width", ylabel="best rate")
    if fit.law:
        law.plot(list(fit.vertices), [fit.law(width) for width in fit.vertices], "k")
