from pathlib import Path

from urchin.cli.commands.scaling import Whole, print_fit
from urchin.cli.options import Json, Positive, print_json
from urchin.errors import UrchinError


def main(
    runs: Path | None = None,
    /,
    *,
    pilot: Path | None = None,
    drop_highest: Whole = 0,
    bootstrap: Whole = 1000,
    extrapolate: Positive | None = None,
    html: Path | None = None,
    json: Json = False,
) -> None:
    """Fit a table of runs, ours or anyone's.

    Args:
        runs: A CSV file with the columns params, tokens, loss, and optionally tier_flops.
        pilot: A learning-rate pilot, with the columns width, lr and loss.
        drop_highest: Leave out this many of each arm's worst losses.
        bootstrap: Refits of the surface.
        extrapolate: The FLOPs to predict for. By default, ten times the largest budget.
        html: Write the report, with its plots, to this file.
    """
    from urchin.data.outputs import check_output
    from urchin.scaling.fits import fit_study, without_highest
    from urchin.scaling.tables import read_pilot, read_runs

    if not runs and not pilot:
        raise UrchinError("There is nothing to fit. Give a table of runs, --pilot FILE, or both.")
    if html:
        check_output(html, [path for path in (runs, pilot) if path])
    table = without_highest(read_runs(runs), drop_highest) if runs else None
    rates = read_pilot(pilot) if pilot else None
    fit = fit_study(table, rates, resamples=bootstrap, extrapolate=extrapolate)
    if html:
        from urchin.scaling.report import write_report

        write_report(html, fit, table, rates)
    (print_json if json else print_fit)(fit)
