"""Whether two settings differ, given that both their seeds and a task's paradigms are samples.

With a score for each seed and paradigm, the difference d of the two means has the variance

    var(d) = var(paradigms' differences) / paradigms + var(a's seeds) / a's seeds + var(b's seeds) / b's seeds

and d / sqrt(var(d)) follows Student's t, with Satterthwaite's degrees of freedom. Its square is Clark's min F'. With
one seed each it is the paired t-test over paradigms, and without paradigms it is Welch's test over seeds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import stats


class Estimate(NamedTuple):
    """A difference, with its 95% confidence interval and two-sided p value if anything was sampled twice."""

    difference: float
    interval: tuple[float, float] | None
    p: float | None


def estimate_difference(
    scores: Sequence[float], baseline: Sequence[float], by_unit: Float[np.ndarray, " units"] | None = None
) -> Estimate:
    """The mean of `scores` less that of `baseline`.

    Args:
        scores: One for each seed.
        baseline: The same for the other setting. A setting with one seed is taken to vary as the other does.
        by_unit: The same difference within each paradigm, or whatever else the task samples.
    """
    difference = float(np.mean(scores) - np.mean(baseline))
    repeated = [side for side in (scores, baseline) if len(side) > 1]
    # Each source of variance, with its degrees of freedom.
    parts = [(np.var(side, ddof=1) * (1 / len(side) + (len(repeated) == 1)), len(side) - 1) for side in repeated]
    if by_unit is not None and len(by_unit) > 1:
        parts.append((by_unit.var(ddof=1) / len(by_unit), len(by_unit) - 1))
    variance = sum(part for part, _ in parts)
    if variance < 1e-20:  # With nothing that varies, there is no measure of chance.
        return Estimate(difference, None, 1.0 if parts and difference == 0 else None)
    chance = stats.t(variance**2 / sum(part**2 / freedom for part, freedom in parts), scale=math.sqrt(variance))
    margin = float(chance.ppf(0.975))
    return Estimate(difference, (difference - margin, difference + margin), float(2 * chance.sf(abs(difference))))
