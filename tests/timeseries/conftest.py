import numpy as np
import pytest

from urchin.data.timeseries import Cases


@pytest.fixture(scope="session")
def waves():
    """Slow and fast waves of unequal lengths, with gaps."""
    rng, series = np.random.default_rng(0), []
    for index in range(60):
        time = np.arange(rng.integers(20, 41))[:, None]
        wave = np.sin(time * (0.2, 1.5)[index % 2] + rng.uniform(0, 6, 2))
        series.append(np.where(rng.random(wave.shape) < 0.05, np.nan, wave))
    return Cases.from_arrays(series, ["slow", "fast"] * 30)
