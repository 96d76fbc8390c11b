import equinox as eqx
import jax
import numpy as np
import pytest


@pytest.fixture
def assert_close():
    def check(found, expected):
        assert jax.tree.structure(found) == jax.tree.structure(expected)
        for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
            # Only the order of float32 sums differs. A flipped spike or a lost term is far larger.
            np.testing.assert_allclose(a, b, rtol=0, atol=3e-5 * np.abs(b).max(), equal_nan=False, strict=True)

    return check


@pytest.fixture
def cuda_kernels():
    """Lowers a function for CUDA, which needs no GPU, and gives the call of each Triton kernel in it."""
    if jax.__version_info__ >= (0, 12):
        pytest.skip("this JAX has no Triton back end")

    def lower(function, *arguments):
        arrays, rest = eqx.partition(arguments, eqx.is_array)
        traced = jax.jit(lambda arrays: function(*eqx.combine(arrays, rest))).trace(arrays)
        lines = traced.lower(lowering_platforms=("cuda",)).as_text().splitlines()
        return [line for line in lines if "custom_call" in line and "triton" in line]

    return lower
