"""Run tables, ours or anyone's, as checked data frames."""

from pathlib import Path

import pandas as pd

from urchin.data.tables import Table, read_table
from urchin.errors import UrchinError

SIZE_COLUMNS = {"total": "params", "multiplying": "params_multiplying", "non_embedding": "params_non_embedding"}
"""The column for each way of counting parameters."""

ONLY_ARM = "all"


def read_runs(path: str | Path) -> pd.DataFrame:
    """A table with `params`, `tokens` and `loss`. Each optional column that it lacks comes back empty."""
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
    return pd.DataFrame({"arm": _arms(table)} | columns)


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
