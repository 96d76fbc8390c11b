"""From a time series to the tokens that the classifier reads, each made from a few samples in a row."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np
from jaxtyping import Bool, Float

from urchin.data.timeseries import Series
from urchin.errors import UrchinError

Form = Literal["summary", "samples"]

MOST_VALUES = 2**28
"""A gigabyte of padded tokens."""


class Patcher(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A token depends only on its own samples and earlier ones, so a stream gets the same tokens as a whole series.

    Args:
        patch: Samples in a token.
        form: A `"summary"` holds each channel's mean and the root mean square of its steps. `"samples"` holds them all.
        start: What stands in for each channel until its first value. Later gaps repeat the value before them.
        mean: Each feature's mean in training.
        scale: Its standard deviation.
    """

    patch: Annotated[int, msgspec.Meta(ge=1)]
    form: Form
    start: tuple[float, ...]
    mean: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)

    @classmethod
    def fit(cls, series: Sequence[np.ndarray], patch: int, form: Form) -> "Patcher":
        """The patcher that standardises these series' tokens."""
        samples = np.concatenate(series)
        if (empty := np.flatnonzero(np.isnan(samples).all(0))).size:
            raise UrchinError(f"Channel {empty[0] + 1} is missing in every training case. Leave it out.")
        plain = cls(patch, form, tuple(np.nanmean(samples, 0).tolist()))
        features = np.concatenate([plain._features(plain.fill(each), None) for each in series])
        mean, deviation = features.mean(0), features.std(0)
        scale = np.where(deviation > 1e-12 * np.abs(mean), deviation, 1)  # a constant's deviation is only rounding
        return msgspec.structs.replace(plain, mean=tuple(mean.tolist()), scale=tuple(scale.tolist()))

    def fill(self, series: Series, before: np.ndarray | None = None) -> np.ndarray:
        """`series` without gaps. `before` is the filled sample that precedes it, if there is one."""
        padded = np.vstack([self.start if before is None else before, series])
        latest = np.maximum.accumulate(np.where(np.isnan(padded), 0, np.arange(len(padded))[:, None]))
        return np.take_along_axis(padded, latest, 0)[1:]

    def tokens(self, series: Series, before: np.ndarray | None = None) -> Float[np.ndarray, "tokens features"]:
        """One series' tokens. The last may be made from fewer samples."""
        standard = (self._features(self.fill(series, before), before) - self.mean) / self.scale
        return standard.clip(-1e9, 1e9).astype(np.float32)  # so that its square fits in float32

    def batch(
        self, series: Sequence[np.ndarray]
    ) -> tuple[Float[np.ndarray, "cases tokens features"], Bool[np.ndarray, "cases tokens"]]:
        """Tokens padded to one length, and which are real."""
        lengths = np.array([-(-len(each) // self.patch) for each in series])
        if len(series) * lengths.max() * len(self.mean) > MOST_VALUES:
            raise UrchinError(
                f"{len(series):,} series of up to {lengths.max():,} tokens need more than {MOST_VALUES:,} values. "
                "Use a larger patch, or fewer series at a time."
            )
        valid = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.zeros((*valid.shape, len(self.mean)), np.float32)
        tokens[valid] = np.concatenate([self.tokens(each) for each in series])
        return tokens, valid

    def _features(self, filled: np.ndarray, before: np.ndarray | None) -> np.ndarray:
        starts = np.arange(0, len(filled), self.patch)
        if self.form == "samples":
            return np.pad(filled, ((0, -len(filled) % self.patch), (0, 0)), "edge").reshape(len(starts), -1)
        steps = np.diff(filled, axis=0, prepend=filled[:1] if before is None else before[None])
        sizes = np.diff(starts, append=len(filled))[:, None]
        level, power = (np.add.reduceat(values, starts) / sizes for values in (filled, steps**2))
        return np.hstack([level, np.sqrt(power)])
