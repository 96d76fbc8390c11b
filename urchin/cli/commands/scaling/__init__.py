"""Plan, run and fit IsoFLOP scaling studies."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from urchin.cli.options import Names, Positive, given, list_of, parsed_by, positive_float, positive_int, whole_number

if TYPE_CHECKING:
    from urchin.scaling.fits import StudyFit
    from urchin.scaling.study import Study

Whole = Annotated[int, parsed_by(partial(whole_number, most=100_000), "N")]


@Parameter(name="*", group="Study")
@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """The options that choose a study and its text.

    Args:
        study: laptop, published, or a file from `plan --save`.
        data: The training text. By default the study's own, if it names any.
        dev: The text to score. By default it is set aside from --data.
        tokenizer: Use this tokenizer instead of training one.
        arms: Of spikegpt, rwkv, transformer, urchin, flagship, gru, and the tag of any imported model config.
        budgets: FLOPs, such as 1e12,1e13.
        widths: At every budget. By default, five around a guess.
        seeds: Train the grid once with each.
        held_back: Predict, then train, one run of this many FLOPs for each arm.
        no_pilot: Keep the study's learning rates instead of tuning them.
    """

    study: str = "laptop"
    data: Path | None = None
    dev: Path | None = None
    tokenizer: Path | None = None
    arms: Names | None = None
    budgets: Annotated[list[float] | None, list_of(positive_float, "C,C")] = None
    widths: Annotated[list[int] | None, list_of(positive_int, "D,D")] = None
    seeds: Annotated[list[int] | None, list_of(whole_number, "S,S")] = None
    held_back: Positive | None = None
    no_pilot: bool = False

    def build(self) -> "Study":
        """The study that the options ask for."""
        from urchin.scaling.study import load_study

        study = load_study(self.study)
        if self.budgets or self.widths:
            study = study.with_grid(self.budgets or [budget.flops for budget in study.budgets], self.widths)
        changes = given(arms=self.arms, seeds=self.seeds, held_back=self.held_back)
        return study.changed(**changes, pilot=None if self.no_pilot else study.pilot)


def print_fit(fit: "StudyFit") -> None:
    """Print every table of a fit."""
    from urchin.scaling.sections import arm_sections, rate_sections, study_sections

    print_tables(study_sections(fit))
    for arm, found in fit.arms.items():
        print_tables((f"[{arm}] {title}", rows) for title, rows in arm_sections(found))
    print_tables(rate_sections(fit))


def print_tables(sections: Iterable[tuple[str, Sequence[Mapping[str, object]]]]) -> None:
    """Print each table under its title."""
    import pandas as pd

    from urchin.analysis.formatting import format_value

    for title, rows in sections:
        shown = pd.DataFrame([{name: format_value(value) for name, value in row.items()} for row in rows])
        print(f"{title}\n{shown.to_string(index=False)}\n")
