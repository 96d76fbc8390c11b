"""From a time series to the tokens that the classifier reads, each made from a few samples in a row."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal

import msgspec
import numpy as np
from jaxtyping import Bool, Float

from urchin.data.timeseries import Series
from urchin.errors import UrchinError

Form = Literal["summary", "samples"]

MOST_VALUES = 2**28
"""A gigabyte of padded tokens."""
MOST_WHITENED = 256
"""With more features than this, tokens are only standardised."""


class Patcher(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """A token depends only on its own samples and earlier ones, so a stream gets the same tokens as a whole series.

    Args:
        patch: Samples in a token.
        form: A `"summary"` holds each channel's mean, and the root mean square of its first and second differences.
            `"samples"` holds them all.
        start: What stands in for each channel until its first value. Later gaps repeat the value before them.
        mean: Each feature's mean in training.
        scale: Its standard deviation.
        whitening: Decorrelates the standardised features. Channels often differ by far less than they vary together.
    """

    patch: Annotated[int, msgspec.Meta(ge=1)]
    form: Form
    start: tuple[float, ...]
    mean: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    whitening: tuple[tuple[float, ...], ...] | None = None

    @classmethod
    def fit(cls, series: Sequence[np.ndarray], patch: int, form: Form, ridge: float | None = None) -> "Patcher":
        """The patcher that standardises these series' tokens, and with a `ridge` also whitens them."""
        samples = np.concatenate(series)
        if (empty := np.flatnonzero(np.isnan(samples).all(0))).size:
            raise UrchinError(f"Channel {empty[0] + 1} is missing in every training case. Leave it out.")
        plain = cls(patch, form, tuple(np.nanmean(samples, 0).tolist()))
        features = np.concatenate([plain._features(plain.fill(each)) for each in series])
        mean, deviation = features.mean(0), features.std(0)
        scale = np.where(deviation > 1e-12 * np.abs(mean), deviation, 1)  # a constant's deviation is only rounding
        whitening = None
        if ridge is not None and len(mean) <= MOST_WHITENED:
            standard = (features - mean) / scale
            variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
            whitening = tuple(map(tuple, (axes / np.sqrt(variances.clip(0) + ridge) @ axes.T).tolist()))
        return cls(patch, form, plain.start, tuple(mean.tolist()), tuple(scale.tolist()), whitening)

    def fill(self, series: Series, before: np.ndarray | None = None) -> np.ndarray:
        """`series` without gaps, led by the two samples before it: `before`, or else copies of its first."""
        padded = np.vstack([self.start if before is None else before[-1], series])
        latest = np.maximum.accumulate(np.where(np.isnan(padded), 0, np.arange(len(padded))[:, None]))
        filled = np.take_along_axis(padded, latest, 0)[1:]
        return np.vstack([filled[[0, 0]] if before is None else before, filled])

    def tokens(self, series: Series, before: np.ndarray | None = None) -> Float[np.ndarray, "tokens features"]:
        """One series' tokens. The last may be made from fewer samples."""
        mean, scale, whitening = self._arrays
        standard = (self._features(self.fill(series, before)) - mean) / scale
        if whitening is not None:
            standard = standard @ whitening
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

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        return np.array(self.mean), np.array(self.scale), None if self.whitening is None else np.array(self.whitening)

    def _features(self, led: np.ndarray) -> np.ndarray:
        filled = led[2:]
        starts = np.arange(0, len(filled), self.patch)
        if self.form == "samples":
            return np.pad(filled, ((0, -len(filled) % self.patch), (0, 0)), "edge").reshape(len(starts), -1)
        changes = np.hstack([np.diff(led[1:], axis=0), np.diff(led, 2, axis=0)])
        sizes = np.diff(starts, append=len(filled))[:, None]
        level, power = (np.add.reduceat(values, starts) / sizes for values in (filled, changes**2))
        return np.hstack([level, np.sqrt(power)])
