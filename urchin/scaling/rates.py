"""The learning rate as a power law of the width, from a pilot."""

from dataclasses import dataclass

import pandas as pd

from urchin.scaling.curves import PowerLaw, fit_parabola, fit_power_law

MARGIN = 1.05
"""The factor by which a vertex must lie inside both ends of the rates tried."""


@dataclass(frozen=True)
class RateLaw:
    """A width in `vertices` has its own rate, and any other follows `law`."""

    law: PowerLaw
    vertices: dict[int, float]

    def __call__(self, width: int) -> float:
        return self.vertices.get(width) or self.law(width)


@dataclass(frozen=True)
class PilotFit:
    """The best rate at each width that brackets one, the other widths, and the law if two widths do."""

    vertices: dict[int, float]
    rejected: list[int]
    law: PowerLaw | None


def fit_pilot(pilot: pd.DataFrame) -> PilotFit:
    """Fit one arm's runs, with the columns `width`, `lr` and `loss`."""
    vertices, rejected = {}, []
    for _, runs in pilot.groupby("width"):
        width, rates = int(runs["width"].to_numpy()[0]), runs["lr"].to_numpy()
        parabola = fit_parabola(rates, runs["loss"].to_numpy())
        if parabola and MARGIN * rates.min() <= parabola.vertex <= rates.max() / MARGIN:
            vertices[width] = parabola.vertex
        else:
            rejected.append(width)
    law = fit_power_law(list(vertices), list(vertices.values())) if len(vertices) > 1 else None
    return PilotFit(vertices, rejected, law)


def tuned_rates(pilot: PilotFit, before: RateLaw) -> RateLaw | None:
    """The pilot's rates. With one vertex the law keeps its earlier exponent, and with none there are no rates."""
    if not pilot.vertices:
        return None
    (width, rate), exponent = next(iter(pilot.vertices.items())), before.law.exponent
    return RateLaw(pilot.law or PowerLaw(rate / width**exponent, exponent), pilot.vertices)
