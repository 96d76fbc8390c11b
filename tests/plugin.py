"""What keeps the tests and the proofs quick. pyproject.toml loads it."""

import gc
from pathlib import Path

import jax
from beartype import BeartypeConf, beartype

MAPS = Path("/proc/self/maps")
_check, _checkers = beartype(conf=BeartypeConf(is_pep484_tower=True)), {}
gc.set_threshold(100_000)  # tracing makes many short-lived objects


def checker(signature):
    """jaxtyping passes a function with no body, and for a closure at every definition. Equal ones share a checker."""
    key = signature.__module__, signature.__qualname__, signature.__code__, *signature.__annotations__.items()
    if key not in _checkers:
        _checkers[key] = _check(signature)
    return _checkers[key]


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_makereport(call):
    """Tests share compiled programs. Each holds memory maps, and Linux allows a process only 65,530."""
    if call.duration > 0.2 and MAPS.exists() and MAPS.read_bytes().count(b"\n") > 25_000:
        jax.clear_caches()
