"""Run tables, ours or anyone's, as checked data frames."""

from pathlib import Path

import numpy as np
import pandas as pd

from urchin.data.tables import Table, read_table
from urchin.errors import UrchinError

SIZE_COLUMNS = {"total": "params", "multiplying": "params_multiplying", "non_embedding": "params_non_embedding"}
"""The column for each way of counting parameters."""

ONLY_ARM = "all"
FLOPS_TOLERANCE = 300
"""The factor by which FLOPs may differ from 6 N D. Conventions account for less, and a wrong unit for more."""
SAME_BUDGET, OTHER_BUDGET, WIDEST_BUDGET = 1.02, 1.25, 1.5
"""Ratios of FLOPs: between neighbours that surely share a budget, that surely do not, and across one budget."""


def read_runs(path: str | Path) -> pd.DataFrame:
    """A table with `params`, `tokens` and `loss`. Each optional column that it lacks comes back empty.

    A `tier_flops` that was measured, and so differs a little from run to run, comes back as the runs' common budget.
    """
    table = read_table(path, ["params", "tokens", "loss"])
    columns: dict[str, list] = {name: _positive(table, name) for name in ("params", "tokens", "loss")}
    for name in ("params_multiplying", "params_non_embedding"):
        if name in table:
            columns[name] = _positive(table, name)
    for name in ("tier_flops", "width"):
        columns[name] = _positive(table, name, allow_missing=True) if name in table else [float("nan")] * len(table)
    for name in ("firing_rate", "predicted_loss", "predicted_loss_surface"):
        columns[name] = table.numbers(name, allow_missing=True) if name in table else [float("nan")] * len(table)
    columns["seed"] = table.texts("seed", allow_empty=True) if "seed" in table else [""] * len(table)
    runs = pd.DataFrame({"arm": _arms(table)} | columns)
    _check_units(table, runs)
    fitted = runs.loc[runs["predicted_loss"].isna()].dropna(subset="tier_flops")
    return runs.replace({"tier_flops": _budgets(table, fitted)})


def read_pilot(path: str | Path) -> pd.DataFrame:
    """A learning-rate pilot with `width`, `lr`, and `loss` or `val_loss`."""
    table = read_table(path, ["width", "lr", ("val_loss", "loss")])
    loss = _positive(table, "val_loss" if "val_loss" in table else "loss")
    return pd.DataFrame(
        {"arm": _arms(table), "width": _positive(table, "width"), "lr": _positive(table, "lr"), "loss": loss}
    )


def by_arm(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each arm's rows, in the table's order. Arms are never pooled."""
    return {str(arm): rows for arm, rows in table.groupby("arm", sort=False)}


def _check_units(table: Table, runs: pd.DataFrame) -> None:
    """Extrapolation takes C = 6 N D, so it is wrong unless all three are plain counts."""
    params, tokens, flops = (runs[name].to_numpy() for name in ("params", "tokens", "tier_flops"))
    if "flops" in table and np.isnan(flops).any():
        flops = np.where(np.isnan(flops), _positive(table, "flops", allow_missing=True), flops)
    remedy = "Give parameters, tokens and FLOPs as plain counts, not in units such as millions or billions."
    for row in np.flatnonzero(np.abs(np.log(6 * params * tokens / flops)) > np.log(FLOPS_TOLERANCE)):
        raise UrchinError(
            f"{table.place(int(row))}: {params[row]:g} parameters and {tokens[row]:g} tokens take about "
            f"{6 * params[row] * tokens[row]:.2g} FLOPs, and the row says {flops[row]:.2g}. {remedy}"
        )
    unproven, ratio = np.isnan(flops), tokens / params
    odd = np.minimum(params, tokens) < 1e4
    odd |= ((params % 1 > 0) & (params < 1e6)) | ((tokens % 1 > 0) & (tokens < 1e6))
    odd |= not 0.1 <= np.median(ratio) <= 3000
    for row in np.flatnonzero(odd & unproven):
        raise UrchinError(
            f"{table.place(int(row))}: {params[row]:g} parameters and {tokens[row]:g} tokens do not look like counts. "
            f"{remedy} If they are, confirm it with a column `flops`."
        )


def _budgets(table: Table, runs: pd.DataFrame) -> dict[float, float]:
    """The budget for each value of `tier_flops` that is only a measurement of one."""
    cells = {
        float(rows["tier_flops"].iloc[0]): set(rows[["arm", "params", "seed"]].itertuples(index=False))
        for _, rows in runs.groupby("tier_flops")
    }

    def same_budget(low: float, high: float) -> bool:
        # A budget does not train one size twice, and three sizes make a profile of their own.
        apart = cells[low] & cells[high] or min(len(cells[low]), len(cells[high])) >= 3
        return high / low <= (SAME_BUDGET if apart else OTHER_BUDGET)

    groups: list[list[float]] = []
    for flops in cells:
        if groups and same_budget(groups[-1][-1], flops):
            groups[-1].append(flops)
        else:
            groups.append([flops])
    for group in groups:
        if group[-1] / group[0] > WIDEST_BUDGET:
            raise UrchinError(
                f"{table.path}: `tier_flops` runs from {group[0]:.3g} to {group[-1]:.3g} without a gap, so it does not "
                "show the budgets. Give each run its planned budget, or call the column `flops` to fit the surface."
            )
    return {flops: float(f"{np.median(group):.3g}") for group in groups if len(group) > 1 for flops in group}


def _arms(table: Table) -> list[str]:
    return [arm.casefold() for arm in table.texts("arm")] if "arm" in table else [ONLY_ARM] * len(table)


def _positive(table: Table, name: str, allow_missing: bool = False) -> list[float]:
    numbers = table.numbers(name, allow_missing)
    for row, number in enumerate(numbers):
        if number <= 0:
            raise UrchinError(
                f"{table.place(row)}: `{name}` is {number:g}, but the fits take its logarithm. "
                "Give a number above zero, or delete the row."
            )
    return numbers
