import numpy as np
import pytest

from benchmarks.stability import longest_repeat


@pytest.mark.parametrize(("middle", "expected"), [([], 0), ([7] * 10, 9), ([7, 8, 9] * 10, 27)])
def test_the_longest_repeat_of_any_short_period_is_found(middle, expected):
    assert longest_repeat(np.array([*range(20, 30), *middle, *range(30, 40)])) == expected
