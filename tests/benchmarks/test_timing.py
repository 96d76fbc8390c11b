import pytest

from benchmarks import timing


def test_calls_take_turns_after_a_warm_up_that_is_kept_apart(monkeypatch):
    order = []
    monkeypatch.setattr(timing, "clock", lambda: sum(cost for _, cost in order))
    costs = {"a": iter([60, 1, 4, 2]), "b": iter([9, 5, 5, 5])}
    found = timing.measure({name: lambda name=name: order.append((name, next(costs[name]))) for name in costs}, 3)
    assert "".join(name for name, _ in order) == "abababab"
    assert (found["a"].first, found["a"].median, found["a"].spread) == (60, 2, 0.75)


def test_a_quick_call_is_looped_and_reported_per_call(monkeypatch):
    calls = []
    monkeypatch.setattr(timing, "clock", lambda: len(calls) / 64)
    found = timing.measure({"quick": lambda: calls.append(1)}, repeats=2, shortest=1)
    assert len(calls) == 2 + 2 * 64
    assert found["quick"].median == pytest.approx(1 / 64)
