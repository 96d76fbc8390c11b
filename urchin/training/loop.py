"""The resumable training loop, for any model."""

import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from tqdm import tqdm

from urchin.errors import DivergedError
from urchin.kernels.events import WIDE_VECTORS
from urchin.runs.folder import Run
from urchin.runs.weights import save_weights
from urchin.training.devices import Placement, gathered, is_first_host, largest_among_hosts, say
from urchin.training.interrupts import deferred_interrupts
from urchin.training.machine import require_memory
from urchin.training.step import Metrics, Step, TrainState

STEPS_PER_CALL = 32
SECONDS_PER_CALL = 3.0
ROWS_PER_VALIDATION = 5


class Row(dict[str, float]):
    """A logged row of metrics. A callback finds the model of that step as `row.model`."""

    model: Any


Callback = Callable[[int, Row], None]
"""Called with the step and the row each time one is logged."""


class Fitted(NamedTuple):
    """The trained model, and the seconds spent on its steps, compilation included, over every resumption."""

    model: Any
    seconds: float


def fit(
    run: Run,
    start: Callable[[], TrainState],
    step: Step,
    batches: Any,
    steps: int,
    *,
    tokens_per_step: int = 1,
    measure: Callable[..., Metrics] | None = None,
    validate: Callable[[Any], Metrics] | None = None,
    log_every: int | None = None,
    milestones: Mapping[str, int] | None = None,
    callbacks: Sequence[Callback] = (),
    placement: Placement = Placement(),
    save_every: float = 30.0,
) -> Fitted:
    """Train to `steps`, from the run's latest checkpoint if it has one, and write its final weights.

    An interrupted run ends bit for bit where an unbroken one does. Ctrl-C and SIGTERM save, then raise
    `KeyboardInterrupt`. A loss that is not finite raises `DivergedError` and leaves the checkpoints as they were.

    Args:
        run: A claimed run folder.
        start: Makes the first state. It is compiled, so a large model is born sharded.
        step: From `make_step`.
        batches: `batches[i]` is this host's rows for step i: NumPy arrays whose shapes never change.
        steps: The step to end at.
        tokens_per_step: For the logged `tokens` and `tokens_per_second`.
        measure: More metrics for a logged row, from the model, the batch that it will see next, and the state's
            `carry` if it has one. It is called as it is, so `jit` it. Without a `loss` from here or from the step,
            the objective is logged as the loss.
        validate: Metrics of the model on held-out data, for every fifth row and the last.
        log_every: Steps between rows. By default a fiftieth of the run, and at most 200.
        milestones: Names under which to keep the weights, and the step of each.
        callbacks: Each gets every logged row.
        placement: The devices.
        save_every: The fewest seconds between checkpoints, which fall on logged steps. Slow saves are spaced wider.
    """
    milestones, log_every = milestones or {}, log_every or min(max(1, steps // 50), 200)
    began = time.monotonic()
    # A model may hold functions and numbers too. Only its arrays pass through the loop.
    shapes, static = eqx.partition(eqx.filter_eval_shape(start), lambda leaf: isinstance(leaf, jax.ShapeDtypeStruct))
    whole = partial(eqx.combine, static.model)
    state, advance = _start_or_resume(run, start, step, shapes, static, batches, placement)
    done = saved = int(state.step)
    rows = [row for row in run.metrics() if row["step"] <= done]
    seconds = (rows[-1]["seconds"] if rows else 0.0) + (time.monotonic() - began) * (done < steps)
    stride, save_at, shown = 1, time.monotonic() + save_every, {}
    bar = tqdm(
        total=steps * tokens_per_step,
        initial=done * tokens_per_step,
        unit="tok",
        unit_scale=True,
        desc="training",
        mininterval=1,
        disable=done == steps or not is_first_host(),
    )
    with bar, deferred_interrupts() as interrupted:
        while done < steps:
            began = time.monotonic()
            stops = (steps, done + stride, (done // log_every + 1) * log_every, *milestones.values())
            count = min(stop for stop in stops if stop > done) - done
            group = placement.put(stack_batches([batches[done + i] for i in range(count)]), axis=1)
            state, metrics, finite = advance(state, group, count)
            if not finite:
                kept = f"The checkpoint of step {saved} is kept" if saved else "No checkpoint had been reached"
                raise DivergedError(
                    f"The loss stopped being finite by step {done + count}. {kept} in {run.path}. "
                    "Start a new run with a lower learning rate."
                )
            done, now = done + count, time.monotonic()
            took, save, stop = largest_among_hosts(now - began, now > save_at, interrupted.is_set())
            seconds += took
            stride = int(np.clip(SECONDS_PER_CALL * count / max(took, 1e-6), 1, STEPS_PER_CALL))
            bar.update(count * tokens_per_step)

            due = done % log_every == 0
            if due or done == steps or stop:
                metrics = {"loss": metrics.pop("objective")} | metrics
                if measure:
                    carry = [] if state.carry is None else [state.carry]
                    metrics |= measure(whole(state.model), placement.put(batches[done]), *carry)
                if validate and (done == steps or done % (ROWS_PER_VALIDATION * log_every) == 0):
                    metrics |= validate(whole(state.model))
                tokens = done * tokens_per_step
                row = {"step": done, "tokens": tokens, "seconds": seconds, "tokens_per_second": tokens / seconds}
                rows.append(row | {name: float(value) for name, value in metrics.items()})
                shown |= {name: f"{rows[-1][name]:.3f}" for name in ("loss", "dev_loss") if name in metrics}
                bar.set_postfix(shown, refresh=False)
                _log(run, rows, callbacks, state.model, whole)
            for name in [name for name, at in milestones.items() if at == done and name not in run.milestones()]:
                _save_as(run, name, state.model)
            if (due and save) or done == steps or stop:
                saved, save_at = done, time.monotonic() + max(save_every, 20 * _save(run, state))
            if stop:
                raise KeyboardInterrupt(f"Saved at step {done} of {steps}. Run the same command to resume.")
    model = whole(gathered(state.model))
    if is_first_host():
        save_weights(run.weights, model)
    return Fitted(model, seconds)


def compile_steps(step: Step, shardings: Any = None) -> jax.stages.Wrapped:
    """Several steps in one compiled call that consumes the old state: (state, stacked batches, how many to use).

    It returns the new state, the last step's metrics, and whether everything stayed finite. On a CPU a call pays for
    mapping its working memory afresh, so grouping matters. The count is not compiled in and cannot change a result.
    """
    step = jax.jit(step)  # so that it is traced once

    def advance(state: TrainState, group: Any, count: Array) -> tuple[TrainState, Metrics, Array]:
        def one(index: Array, loop: tuple[TrainState, Metrics, Array]) -> tuple[TrainState, Metrics, Array]:
            state, metrics = step(loop[0], jax.tree.map(lambda x: x[index], group))
            return state, metrics, loop[2] & jnp.isfinite(metrics["objective"])

        shapes = jax.eval_shape(step, state, jax.tree.map(lambda x: x[0], group))[1]
        first = (state, jax.tree.map(jnp.zeros_like, shapes), jnp.array(True))
        state, metrics, finite = lax.fori_loop(0, count, one, first)
        arrays = jax.tree.leaves(eqx.filter(state.model, eqx.is_inexact_array))
        return state, metrics, finite & jnp.isfinite(sum((0 * array).sum() for array in arrays))

    return jax.jit(advance, donate_argnums=0, out_shardings=(shardings, None, None), compiler_options=WIDE_VECTORS)


def stack_batches(batches: Sequence[Any]) -> Any:
    """Up to `STEPS_PER_CALL` batches as one group, filled up to the one shape that is compiled."""
    filled = [*batches, *[batches[-1]] * (STEPS_PER_CALL - len(batches))]
    return jax.tree.map(lambda *parts: np.stack(parts), *filled)


def _start_or_resume(
    run: Run,
    start: Callable[[], TrainState],
    step: Step,
    shapes: TrainState,
    static: TrainState,
    batches: Any,
    placement: Placement,
) -> tuple[TrainState, jax.stages.Compiled]:
    """The state, and the compiled steps. They are compiled first, which shows their memory before any is taken."""

    def on_arrays(state: TrainState, batch: Any) -> tuple[TrainState, Metrics]:
        return eqx.filter(step(eqx.combine(state, static), batch), eqx.is_array)

    say("Compiling the training step.")
    shardings = placement.of_state(shapes)
    like = jax.tree.map(
        lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), shapes, shardings
    )
    group = placement.put(stack_batches([batches[0]]), axis=1)
    advance = compile_steps(on_arrays, shardings).lower(like, group, 1).compile()
    require_memory(advance)
    if run.resumable():
        from urchin.runs.checkpoints import load_checkpoint  # Orbax is slow to import

        return load_checkpoint(run.checkpoint(run.resumable()[-1]), like), advance
    return jax.jit(lambda: eqx.filter(start(), eqx.is_array), out_shardings=shardings)(), advance


def _log(run: Run, rows: list[dict[str, Any]], callbacks: Sequence[Callback], arrays: Any, whole: Callable) -> None:
    row = Row(rows[-1])
    if largest_among_hosts(bool(callbacks))[0]:
        row.model = whole(jax.tree.map(jnp.copy, gathered(arrays)))  # the next step overwrites the state's own arrays
    if is_first_host():
        run.write_metrics(rows)
        for callback in callbacks:
            callback(rows[-1]["step"], row)


def _save(run: Run, state: TrainState) -> float:
    """Keep this state and the one before it, and return the seconds that it took."""
    began = time.monotonic()
    _save_as(run, f"step_{int(state.step)}", state)
    if is_first_host():
        # Orbax clears what a killed save left only if that very checkpoint is written again.
        for stale in [*map(run.checkpoint, run.resumable()[:-2]), *run.unfinished_checkpoints()]:
            shutil.rmtree(stale)
    return time.monotonic() - began


def _save_as(run: Run, name: str, tree: Any) -> None:
    from urchin.runs.checkpoints import save_checkpoint  # Orbax is slow to import

    save_checkpoint(run.checkpoint(name), tree)
