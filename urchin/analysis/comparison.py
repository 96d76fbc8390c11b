"""What a comparison of settings found, as data, as tables and as a page."""

from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import msgspec
import pandas as pd

from urchin.analysis import plots
from urchin.analysis.pages import Page

BITS, PERPLEXITY = "dev_bits_per_byte", "dev_perplexity"


class Spread(msgspec.Struct, frozen=True):
    """A score's mean and standard deviation over seeds, and each seed's value."""

    mean: float
    sd: float | None
    values: list[float]

    @classmethod
    def of(cls, values: list[float]) -> "Spread":
        """One seed has no deviation."""
        return cls(fmean(values), stdev(values) if values[1:] else None, values)


class Setting(msgspec.Struct, frozen=True):
    """The seeds of one setting.

    Args:
        name: What its folders' names have in common.
        runs: Those folders.
        seeds: Each run's seed.
        parameters: The model's size.
        settings: Those that are not the same in every group.
        scores: By task, and `dev_bits_per_byte` and `dev_perplexity`.
        phenomena: For a task such as BLiMP, the score on each linguistic phenomenon.
        curves: For each run, its rows of `tokens` with `loss` or `dev_loss`.
    """

    name: str
    runs: list[str]
    seeds: list[int | None]
    parameters: int
    settings: dict[str, Any]
    scores: dict[str, Spread]
    phenomena: dict[str, dict[str, Spread]]
    curves: list[list[dict[str, Any]]]


class Difference(msgspec.Struct, frozen=True):
    """A setting's score less the baseline's.

    Args:
        measure: A key of `Setting.scores`.
        setting: Its name.
        baseline: The first setting's name.
        difference: Of the means over seeds.
        interval: The 95% confidence interval, if there is anything to test over.
        p: Two-sided, and not corrected for the number of differences.
        over: What the test treats as sampled, such as `["3 and 3 seeds", "67 groups"]`.
    """

    measure: str
    setting: str
    baseline: str
    difference: float
    interval: tuple[float, float] | None
    p: float | None
    over: list[str]


class Comparison(msgspec.Struct, frozen=True):
    """What `compare` found. `print` shows its tables, and `msgspec.to_builtins` gives its JSON."""

    settings: list[Setting]
    differences: list[Difference]
    notes: list[str]
    titles: dict[str, str]

    def __str__(self) -> str:
        shared = [row for row in self._setting_rows() if "–" not in row.values()]  # The page has the rest.
        tables = [self._score_rows(), self._difference_rows(), self._phenomenon_rows(), shared]
        return "\n\n".join([*(_aligned(rows) for rows in tables if rows), "\n".join(self.notes)]).rstrip()

    def write(self, path: str | Path) -> None:
        """Write the tables and the learning curves as one HTML page that needs no network."""
        page = Page(f"Comparing {', '.join(setting.name for setting in self.settings)}")
        page.heading("Scores")
        page.table(self._score_rows())
        if self.differences:
            page.heading(f"Differences from {self.settings[0].name}")
            page.table(self._difference_rows())
        for note in self.notes:
            page.paragraph(note)
        if curves := {setting.name: setting.curves for setting in self.settings if any(setting.curves)}:
            page.heading("Learning curves")
            with page.figure(f"A line for each seed. {plots.LEARNING}", 10, 5) as figure:
                plots.plot_learning(figure.subplots(), curves)
        if rows := self._phenomenon_rows():
            page.heading("By phenomenon")
            page.table(rows)
        with page.folded("Runs, and the settings that differ"):
            page.table([{"setting": setting.name, "runs": setting.runs} for setting in self.settings])
            page.table(self._setting_rows())
        page.write(path)

    def _score_rows(self) -> list[dict[str, str]]:
        rows = [
            {"": "Seeds"} | {own.name: str(len(own.runs)) for own in self.settings},
            {"": "Parameters"} | {own.name: f"{own.parameters:,}" for own in self.settings},
        ]
        for measure, title in self.titles.items():
            rows.append({"": title} | {own.name: _cell(measure, own.scores.get(measure)) for own in self.settings})
        return rows

    def _phenomenon_rows(self) -> list[dict[str, str]]:
        tested = ((task, name) for own in self.settings for task, names in own.phenomena.items() for name in names)
        return [
            {"": f"{self.titles[task]}: {name.replace('_', ' ')}"}
            | {own.name: _cell(task, own.phenomena.get(task, {}).get(name)) for own in self.settings}
            for task, name in dict.fromkeys(tested)
        ]

    def _difference_rows(self) -> list[dict[str, str]]:
        rows = []
        for found in self.differences:
            signed = f"{{:+.{_decimals(found.measure)}f}}".format
            rows.append({
                "": self.titles[found.measure],
                "settings": f"{found.setting} - {found.baseline}",
                "difference": signed(found.difference),
                "95% interval": " to ".join(map(signed, found.interval or ())) or "–",
                "p": "–" if found.p is None else f"{found.p:.2g}",
                "tested over": ", ".join(found.over) or "–",
            })  # fmt: skip
        return rows

    def _setting_rows(self) -> list[dict[str, str]]:
        names = dict.fromkeys(name for own in self.settings for name in own.settings)
        return [
            {"": name} | {own.name: f"{own.settings.get(name, '–')!s:.24}" for own in self.settings} for name in names
        ]


def _cell(measure: str, spread: Spread | None) -> str:
    shown = [] if spread is None else [spread.mean] if spread.sd is None else [spread.mean, spread.sd]
    return " ± ".join(f"{value:,.{_decimals(measure)}f}" for value in shown) or "–"


def _decimals(measure: str) -> int:
    return 4 if measure == BITS else 2


def _aligned(rows: list[dict[str, str]]) -> str:
    return pd.DataFrame(rows).set_index("").rename_axis(None).to_string(col_space=12)
