"""Draw docs/images/scaling.png from the study's table: `python -m benchmarks.study_plots`."""

from pathlib import Path

from matplotlib.figure import Figure

from urchin.scaling.fits import fit_study, fitted_rows
from urchin.scaling.report import plot_frontiers, plot_profiles
from urchin.scaling.tables import by_arm, read_runs

DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    runs = read_runs(DOCS / "study" / "runs.csv")
    fit, figure = fit_study(runs, resamples=0), Figure((10, 9), layout="constrained")
    *profiles, sizes, losses = figure.subplots(3, 2).flat
    for axes, (arm, rows) in zip(profiles, by_arm(runs).items(), strict=True):
        plot_profiles(axes, fit.arms[arm], fitted_rows(rows))
        axes.set_title(arm)
    plot_frontiers(sizes, losses, fit)
    figure.savefig(DOCS / "images" / "scaling.png", dpi=90)


if __name__ == "__main__":
    main()
