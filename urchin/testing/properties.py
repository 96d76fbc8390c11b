"""What must hold for any neuron and synapse. Each property takes a case and a generator, and raises if it fails.

The numbered facts are proved in the repository's proofs/ folder.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from urchin.dynamics import Activity, Mode, Parallel, Region, RegionState, Serial, Settling
from urchin.dynamics.modes import Result
from urchin.dynamics.region import Trace
from urchin.dynamics.serial import step
from urchin.inference.events import EventDriven, event_driven
from urchin.testing.cases import Case, compiled

TOLERANCE = 1e-9
"""Float64 rounds at 1e-16 and a case has a dozen tokens. A flipped spike or a misread delay is of order one."""
SWEEPS = 3
CHUNK = 4

_first_guess, _sweep, _coefficients = compiled(Case.first_guess), compiled(Case.sweep), compiled(Case.coefficients)


def sweeps_fix_a_growing_prefix(case: Case, rng: np.random.Generator) -> None:
    """Fact 1: after k sweeps, the first k * reach valid tokens of each document are the serial ones."""
    serial, reach = case.run(Serial())[1], reach_of(case)
    place = _place_in_document(case)
    guess = _first_guess(case)
    for sweeps in range(1, len(place) + 1):
        guess, trace = _sweep(case, guess)
        assert_close(trace, _trace(serial), place <= sweeps * reach)
        if sweeps == SWEEPS:
            assert_close(_trace(case.run(Parallel(sweeps=SWEEPS))[1]), trace)


def the_only_fixed_point_is_serial(case: Case, rng: np.random.Generator) -> None:
    """Fact 2: from any guess at all, ceil(T / reach) sweeps end at the serial ones, and one more certifies it."""
    serial, bound = case.run(Serial()), math.ceil(_place_in_document(case).max() / reach_of(case))
    shape, previous = serial[1].spikes.shape, _first_guess(case).previous
    wrong = {name: np.asarray(values) + rng.normal(size=values.shape) for name, values in previous.items()}
    guess = compiled(Case.guess)(case, *jax.device_put((rng.integers(0, 2, shape).astype(float), wrong)))
    for _ in range(max(bound, 1)):
        guess = _sweep(case, guess)[0]
    assert_close(guess.spikes, serial[1].spikes)
    settled = case.run(Parallel())
    assert_same(settled, serial)
    assert settled[1].settling.sweeps <= bound + 1, f"{settled[1].settling.sweeps} sweeps, for a bound of {bound} + 1"


def no_change_is_a_certificate(case: Case, rng: np.random.Generator) -> None:
    """Fact 3: a mode that reports no change has the serial result."""
    serial, settled, fixed = case.run(Serial()), case.run(Parallel()), case.run(Parallel(sweeps=SWEEPS))
    assert settled[1].settling.changed == 0, "The loop ended unsettled, or with voltages that are not finite."
    assert_same(settled, serial)
    assert (fixed[1].settling.changed == 0) == (settled[1].settling.sweeps <= SWEEPS)
    if fixed[1].settling.changed == 0:
        assert_same(fixed, serial)


def any_chunking_gives_the_same(case: Case, rng: np.random.Generator) -> None:
    """Fact 5: cut anywhere, run each piece in either mode, and carry the state."""
    serial = case.run(Serial())
    chunked = case.run(Parallel(chunk=CHUNK))
    assert_same(chunked, serial)
    assert chunked[1].settling.sweeps <= math.ceil(CHUNK / reach_of(case)) + 1
    # Padding everything outside a piece cuts the sequence without a new shape to compile.
    (valid, reset), state = case.masks, case.state
    piece_of = np.cumsum(rng.random(len(valid)) < 0.3)
    for piece in np.unique(piece_of):
        inside = piece_of == piece
        mode = Serial() if rng.random() < 0.3 else Parallel()
        state, activity = case.but(state=state, valid=valid & inside, reset=reset & inside).run(mode)
        assert_close((activity.spikes, activity.voltage), (serial[1].spikes, serial[1].voltage), inside)
    assert_close(state, serial[0])


def variables_stay_bounded(case: Case, rng: np.random.Generator) -> None:
    """Fact 6: no decay exceeds 1, so each variable is within the geometric sum of its largest drive."""
    case = case.but(drive=np.asarray(case.drive) * 10.0 ** rng.integers(0, 3))
    activity, valid = case.run(Serial())[1], case.masks[0]
    for name, (decay, drive) in _coefficients(case, activity).items():
        decay, drive = (np.abs(np.asarray(x))[valid].max(0, initial=0) for x in (decay, drive))
        assert (decay <= 1 + TOLERANCE).all(), f"{name!r} has a decay of {decay.max()}, so it can grow without bound."
        start = np.maximum(np.abs(case.state.variables[name]), np.abs(case.region.rest().variables[name]))
        bound = np.maximum(start, drive / np.maximum(1 - decay, 1e-300))
        assert (np.abs(activity.variables[name]) <= bound * (1 + TOLERANCE)).all(), f"{name!r} left its bound."


def gradients_are_serial(case: Case, rng: np.random.Generator) -> None:
    """Fact 7: settled, in chunks or with ceil(T / reach) sweeps. NaN under padding reaches none of them."""
    probe = jax.tree.map(lambda x: rng.normal(size=(*x.shape, 2)) @ [1, 1j], _outputs(case.run(Serial())))
    serial = gradient(case, _PlainScan(), probe)
    enough = Parallel(sweeps=math.ceil(len(case.drive) / reach_of(case)))
    for mode in (Serial(), Parallel(chunk=CHUNK), enough):
        assert_close(gradient(_with_nan_padding(case), mode, probe), serial)


def events_give_the_serial_result(case: Case, rng: np.random.Generator) -> None:
    """Fact 9: reading only the rows of the neurons that fired changes nothing, be they none, some or all."""
    rates = np.asarray(case.state.spikes), np.zeros(case.state.spikes.shape), np.ones(case.state.spikes.shape)
    token = jax.tree.map(lambda x: np.asarray(x)[0], (case.drive, case.valid, case.reset))
    prepared = event_driven(_one_token, case.region, case.state, token)
    for spikes in rates:
        start = case.but(state=RegionState(case.state.variables, jax.device_put(spikes)))
        assert_close(_run_events(prepared, start), _outputs(start.run(Serial())))


def padding_is_skipped(case: Case, rng: np.random.Generator) -> None:
    """Padding changes nothing, wherever it stands and even if it holds NaN."""
    valid, reset = case.masks
    case = case.but(reset=reset & valid)
    order = np.argsort(~valid, kind="stable")
    packed = case.but(drive=np.asarray(case.drive)[order], valid=valid[order], reset=(reset & valid)[order])
    state, expected = packed.run(Serial())
    for mode in (Serial(), Parallel()):
        end, found = _with_nan_padding(case).run(mode)
        moved = [np.asarray(x)[order] for x in (found.spikes, found.voltage)]
        assert_close((end, moved), (state, [expected.spikes, expected.voltage]))


def a_reset_forgets_everything(case: Case, rng: np.random.Generator) -> None:
    """From a reset on, the result is that of a region at rest."""
    valid, reset = case.masks
    position = np.arange(len(valid))
    start = rng.integers(len(valid))
    later = position >= start
    state, fresh = case.but(state=case.region.rest(), valid=valid & later, reset=reset & later).run(Serial())
    for mode in (Serial(), Parallel()):
        end, found = case.but(reset=reset | (position == start)).run(mode)
        assert_close((found.spikes, found.voltage), (fresh.spikes, fresh.voltage), later)
        assert_close(end, state)


def batch_neighbours_do_not_matter(case: Case, rng: np.random.Generator) -> None:
    """Under `vmap` a sequence keeps its result and its sweep count, beside a slower neighbour or one full of NaN."""
    drive, (valid, reset) = np.asarray(case.drive), case.masks
    rows = (
        np.stack([drive, rng.permutation(drive), np.full_like(drive, np.nan)]),
        np.stack([valid, np.ones_like(valid), rng.permutation(valid)]),
        np.stack([reset, np.zeros_like(reset), rng.permutation(reset)]),
    )
    first, alone = jax.tree.map(lambda x: np.asarray(x)[0], _run_batch(case, rows)), case.run(Parallel())
    assert_close(jax.tree.leaves(first), jax.tree.leaves(alone))


def reach_of(case: Case) -> int:
    """The tokens that each sweep is sure to fix: the delay, or 1 with `past.spikes` or `past.previous`."""
    return case.reads()[1]


@compiled
def gradient(case: Case, mode: Mode, probe: PyTree) -> PyTree:
    """The gradient of the outputs' product with `probe`, for the weights, the starting state and the drive."""

    def probed(case: Case) -> Array:
        result = mode(case.region, case.state, case.drive, case.valid, case.reset)
        pairs = zip(jax.tree.leaves(_outputs(result)), jax.tree.leaves(probe), strict=True)
        return jnp.stack([(x * weight).real.sum() for x, weight in pairs]).sum()

    return eqx.filter_grad(probed)(case)


def assert_same(found: Result, expected: Result) -> None:
    """Two results have the same final state, spikes, voltages and variables."""
    assert_close(_outputs(found), _outputs(expected))


def assert_close(found: PyTree, expected: PyTree, tokens: np.ndarray | slice | None = None) -> None:
    """Two trees are finite and equal but for rounding, at the chosen `tokens` or everywhere."""
    for (path, ours), theirs in zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True):
        ours, theirs = np.asarray(ours)[tokens], np.asarray(theirs)[tokens]
        where = jax.tree_util.keystr(path)
        np.testing.assert_allclose(ours, theirs, TOLERANCE, TOLERANCE, equal_nan=False, err_msg=where)


class _PlainScan(Mode):
    """The serial step under JAX's own differentiation, which no mode's custom rule can have touched."""

    def run(self, region: Region, state: RegionState, drive: Array, valid: Array | None, reset: Array | None) -> Result:
        state, trace = jax.lax.scan(
            lambda now, x: step(region, region.weights_by_lag, now, *x), state, (drive, valid, reset)
        )
        return state, trace.with_settling(Settling())


def _one_token(region: Region, state: RegionState, token: PyTree) -> tuple[RegionState, Trace]:
    return step(region, region.weights_by_lag, state, *token)


@compiled
def _run_events(prepared: EventDriven, case: Case) -> tuple[RegionState, Trace]:
    return jax.lax.scan(lambda *inputs: prepared(*inputs), case.state, (case.drive, case.valid, case.reset))


def _trace(activity: Activity) -> Trace:
    return Trace(activity.spikes, activity.voltage, activity.variables, activity.outputs)


def _outputs(result: Result) -> PyTree:
    return result[0], _trace(result[1])


def _place_in_document(case: Case) -> np.ndarray:
    """At each token, the number of valid tokens in its document so far."""
    valid, reset = case.masks
    count = np.cumsum(valid)
    return count - np.maximum.accumulate(np.where(reset, count - valid, 0))


def _with_nan_padding(case: Case) -> Case:
    return case.but(drive=np.where(case.masks[0][:, None], case.drive, np.nan))


@compiled
def _run_batch(case: Case, rows: tuple[PyTree, ...]) -> Result:
    return jax.vmap(lambda *row: Parallel()(case.region, case.state, *row))(*rows)
