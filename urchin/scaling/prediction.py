"""What a grid says about a larger run, before that run exists."""

from dataclasses import dataclass

import pandas as pd

from urchin.scaling.isoflop import fit_frontier, fit_loss_law, fit_profiles
from urchin.scaling.plan import Cell, make_cell, width_with
from urchin.scaling.rates import RateLaw
from urchin.scaling.study import Study
from urchin.scaling.surface import determines_surface, fit_surface


@dataclass(frozen=True)
class Prediction:
    """The best width at `flops`, its rate, and its loss by the frontier and by the surface."""

    arm: str
    flops: float
    width: int
    rate: float
    loss: float
    loss_surface: float | None

    def cell(self, study: Study) -> Cell:
        """The run that tests it."""
        return make_cell(study, "held_back", self.arm, self.width, self.flops, self.rate, study.seeds[0])


def predict(study: Study, arm: str, flops: float, runs: pd.DataFrame, rates: RateLaw) -> Prediction | None:
    """Extrapolate an arm's grid. None unless two of its budgets have an inner minimum."""
    profiles = fit_profiles(runs, "params_multiplying")
    frontier, loss_law = fit_frontier(profiles), fit_loss_law(profiles)
    if frontier is None or loss_law is None:
        return None
    width = width_with(study, arm, frontier(flops))
    cell = make_cell(study, "held_back", arm, width, flops, rates(width), study.seeds[0])
    params, tokens, loss = (runs[name].to_numpy(float) for name in ("params", "tokens", "loss"))
    surface = fit_surface(params, tokens, loss) if determines_surface(params, tokens) else None
    by_surface = None if surface is None else surface(cell.counts.total, cell.tokens)
    return Prediction(arm, flops, width, cell.rate, loss_law(flops), by_surface)
