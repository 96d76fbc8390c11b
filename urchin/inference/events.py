"""Event-driven execution of any one-token function of a model, derived from its trace.

What depends on the weights alone is computed once. Each product of a vector and a matrix becomes a sum of the rows at
which the vector is not zero: for spikes, those of the neurons that fired. The small operations between the products are
compiled with them as one kernel.
"""

import dataclasses
import math
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from urchin.inference.programs import LOOK_UPS, Equation, Value, read, trace
from urchin.kernels.events import LIBRARY_SIZE, add_rows, fold, in_one_kernel, running_sum
from urchin.kernels.routed import ROUTED
from urchin.models.quantisation import Quantised, dequantise, is_quantised, scale_for

Made = TypeVar("Made")

_REDUCTIONS = {"reduce_sum": (lax.add, jnp.sum), "reduce_max": (lax.max, jnp.max), "reduce_min": (lax.min, jnp.min)}
_FIT_A_KERNEL = {
    *LOOK_UPS,
    *_REDUCTIONS,
    *("abs", "add", "and", "argmax", "argmin", "broadcast_in_dim", "ceil", "clamp", "concatenate", "copy", "cos"),
    *("convert_element_type", "cummax", "cumsum", "div", "dynamic_update_slice", "eq", "erf", "exp", "expm1", "floor"),
    *("ge", "gt", "integer_pow", "iota", "is_finite", "le", "log", "log1p", "logistic", "lt", "max", "min", "mul"),
    *("ne", "neg", "not", "or", "pad", "pow", "reduce_and", "reduce_or", "rem", "reshape", "rev", "round", "rsqrt"),
    *("select_n", "shift_left", "shift_right_arithmetic", "shift_right_logical", "sign", "sin", "slice", "split"),
    *(
        "sqrt",
        "square",
        "squeeze",
        "stack",
        "sub",
        "tanh",
        "transpose",
        "unstack",
        "xor",
        "bitcast_convert_type",
        "exp2",
    ),
}
"""Any other primitive runs between two kernels, as XLA compiles it."""


class _Instruction(NamedTuple):
    run: Callable[..., list]
    inputs: list[Value]
    outputs: list[Value]
    fits_a_kernel: bool = False
    weights: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class _Plan:
    instructions: list[_Instruction]
    inputs: list[Value]
    """The prepared arrays, and then the arguments."""
    result: PyTree
    weights: int
    """The size of the matrices that one call uses."""


class EventDriven(eqx.Module):
    """A function with its weights prepared. Call it, inside `jit`, with its other arguments."""

    arrays: list[Any]
    plan: _Plan = eqx.field(static=True)

    def __call__(self, *arguments: PyTree) -> PyTree:
        outputs, form = jax.tree.flatten(self.plan.result)
        operands = *self.arrays, *jax.tree.leaves(arguments)
        return form.unflatten(_run(self.plan.instructions, self.plan.inputs, outputs, *operands))


def event_driven(
    function: Callable[..., PyTree], weights: PyTree, *arguments: PyTree, events: bool | None = None
) -> EventDriven:
    """Prepare `function(weights, *arguments)` for one token at a time. Call it outside `jit`.

    Args:
        function: Any JAX function. Products inside a `lax.cond` or a `lax.while_loop` stay as they are.
        weights: A model, or any other tree. 8-bit arrays stay in 8 bits wherever their rows are added or looked up.
        arguments: Examples of the other arguments, or their shapes.
        events: False multiplies through every matrix, in floating point. By default it is true on a CPU.
    """
    events = uses_events(events)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(np.shape(x), jax.dtypes.result_type(x)), arguments)
    leaves, form = jax.tree.flatten(shapes)
    plan, arrays, by_rows = _prepare(function, weights, form, tuple(leaves), events)
    if events and is_quantised(weights):
        arrays = [_in_8_bits(x) if rows else x for x, rows in zip(arrays, by_rows, strict=True)]
    return EventDriven(jax.tree.map(partial(_shared, jax.tree.leaves(weights)), arrays), plan)


def uses_events(events: bool | None) -> bool:
    """The choice, if one is made. An accelerator is quicker at a whole product than at a loop over its rows."""
    return jax.default_backend() == "cpu" if events is None else events


@eqx.filter_jit
def at_rest(model: PyTree) -> PyTree:
    """`model.rest()`, for a model that may be in 8 bits."""
    return dequantise(model).rest()


_kept: dict[int, dict[Callable, tuple[tuple, Any]]] = {}


def kept_for(model: PyTree, make: Callable[..., Made], *options: Any) -> Made:
    """`make(model, *options)`. The latest is kept while the model lives: preparing costs thousands of tokens' time."""
    if id(model) not in _kept:
        weakref.finalize(model, _kept.pop, id(model), None)
    kept = _kept.setdefault(id(model), {})
    if (found := kept.get(make)) is None or found[0] != options:
        found = kept[make] = options, make(model, *options)
    return found[1]


@eqx.filter_jit
def _prepare(
    function: Callable[..., PyTree], weights: PyTree, form: Any, shapes: tuple[Any, ...], events: bool
) -> tuple[_Plan, list[Array], list[bool]]:
    """The plan, the arrays that it needs, and whether each is only ever read by rows."""
    arrays, others = eqx.partition(dequantise(weights), eqx.is_array)
    program = trace(lambda own, *given: function(eqx.combine(own, others), *given), arrays, *form.unflatten(shapes))
    known = dict(zip(jax.tree.leaves(program.arguments[0]), jax.tree.leaves(arrays), strict=True))
    given, results = jax.tree.leaves(program.arguments[1:]), jax.tree.leaves(program.result)
    weighted, varying = set(known), set(given)
    for equation in program.equations:
        for values in (weighted, varying):
            values.update(equation.outputs if values.intersection(equation.inputs) else ())
        if not varying.intersection(equation.inputs):
            known.update(zip(equation.outputs, equation(*read(known, equation.inputs)), strict=True))

    wanted, whole, instructions = set(results), set(results), []
    for equation in reversed(program.equations):
        # Broadcasts and small constants cost nothing where they are used, so they stay in the step.
        constant = not weighted.intersection(equation.inputs) and _are_small(equation.outputs)
        stays = constant or equation.name == "broadcast_in_dim"
        if wanted.intersection(equation.outputs) and (stays or varying.intersection(equation.inputs)):
            product = _product(equation, known, varying, events)
            instructions.insert(0, instruction := product or _other(equation, events))
            wanted = wanted.difference(equation.outputs).union(instruction.inputs)
            whole.update(instruction.inputs[bool(product or equation.name in LOOK_UPS) :])
    held = [value for value in known if value in wanted]
    used = sum(each.weights for each in instructions)
    plan = _Plan(_in_kernels(instructions, results) if events else instructions, held + given, program.result, used)
    return plan, read(known, held), [value not in whole and len(value.shape) > 1 for value in held]


def _product(equation: Equation, known: dict[Value, Any], varying: set[Value], events: bool) -> _Instruction | None:
    """The instruction, if the equation multiplies one row by a matrix. A known matrix is laid out for it in `known`."""
    if equation.name == ROUTED:
        choices = [(*equation.inputs[:2], 1 + equation.options["turned"])]
    elif equation.name == "dot_general":
        (left, right), (summed, batch) = equation.inputs, equation.options["dimension_numbers"]
        choices = [(left, right, *summed[1]), (right, left, *summed[0])] if len(summed[0]) == 1 and not batch[0] else []
    else:
        return None
    (output,), which = equation.outputs, equation.inputs[2:]
    for vector, matrix, axis in choices:
        one_row = vector in varying and len(matrix.shape) > 1 and math.prod(vector.shape) == matrix.shape[axis] > 1
        real = vector.dtype == matrix.dtype == output.dtype and output.dtype in (np.float32, np.float64)
        if one_row and real and (matrix not in varying or axis == len(which)):  # else it is turned at every token
            break
    else:
        return None
    if matrix.constant is not None or matrix in known:
        rows = jnp.moveaxis(read(known, [matrix])[0], axis, len(which))
        rows = lax.collapse(rows, len(which) + 1)
        known[matrix := Value(rows.shape, rows.dtype)] = rows

    def run(rows: Any, x: Array, group: Any = 0) -> list[Array]:
        group = jnp.clip(jnp.reshape(group, ()), 0, matrix.shape[0] - 1)
        rows = jax.tree.map(lambda part: part if which else lax.collapse(part, 1)[None], rows)
        product = (
            _multiply(x.ravel(), rows, group) if events else jnp.matmul(x.ravel(), rows[group], precision="highest")
        )
        return [product.reshape(output.shape)]

    return _Instruction(run, [matrix, vector, *which], [output], events, math.prod(matrix.shape[len(which) :]))


def _multiply(x: Array, rows: Array | Quantised, group: Array) -> Array:
    if not isinstance(rows, Quantised):
        return add_rows(x, rows, group)
    if (scale := rows.scale[group]).shape[0] == 1:
        return add_rows(x, rows.codes, group) * scale[0]
    return add_rows(x * scale[:, 0], rows.codes, group)


def _other(equation: Equation, events: bool) -> _Instruction:
    """Any other equation. An 8-bit table is widened inside the look-up, so only at the rows that are read."""
    values = [*equation.inputs[equation.name in LOOK_UPS :], *equation.outputs]
    real = all(value.dtype in (bool, "int32", "uint32", "int64", "float32", "float64") for value in values)
    fits = events and _are_small(values) and real and equation.name in _FIT_A_KERNEL

    def run(*operands: Any) -> list[Array]:
        size, shape = math.prod(values[0].shape), equation.outputs[0].shape
        if fits and equation.name in _REDUCTIONS and equation.options["axes"] == (len(shape),) and size:
            return [fold(operands[0], *_REDUCTIONS[equation.name])]
        if fits and equation.name == "argmax" and values[0].dtype == bool and math.prod(shape) == 1 < size:
            places = jnp.where(operands[0].ravel(), jnp.arange(size, dtype=values[1].dtype), size)
            return [(fold(places, lax.min, jnp.min) % size).reshape(shape)]
        if fits and equation.name == "cumsum" and shape[equation.options["axis"]] == size > 1:
            order = -1 if equation.options["reverse"] else 1
            return [running_sum(operands[0].ravel()[::order])[::order].reshape(shape)]
        return equation(*dequantise(operands))

    return _Instruction(run, equation.inputs, equation.outputs, fits)


def _are_small(values: list[Value]) -> bool:
    return all(math.prod(value.shape) < LIBRARY_SIZE for value in values)


def _in_kernels(instructions: list[_Instruction], results: list[Value]) -> list[_Instruction]:
    """The instructions, with each stretch that fits a kernel made into one."""
    joined, wanted = [], set(results)
    for fits, group in groupby(reversed(instructions), lambda each: each.fits_a_kernel):
        stretch = list(group)[::-1]
        made = dict.fromkeys(value for each in stretch for value in each.outputs)
        used = dict.fromkeys(value for each in stretch for value in each.inputs if value.constant is None)
        inputs, outputs = [value for value in used if value not in made], [value for value in made if value in wanted]
        kernel = _Instruction(partial(in_one_kernel, partial(_run, stretch, inputs, outputs)), inputs, outputs)
        joined[:0] = [kernel] if fits and inputs else stretch
        wanted.update(inputs)
    return joined


def _run(instructions: Iterable[_Instruction], inputs: list[Value], outputs: list[Value], *operands: Any) -> list[Any]:
    known = dict(zip(inputs, operands, strict=True))
    for each in instructions:
        known.update(zip(each.outputs, each.run(*read(known, each.inputs)), strict=True))
    return read(known, outputs)


def _in_8_bits(array: Array) -> Array | Quantised:
    """The array as codes and scales, if it is made of such. Any reordering, padding or sign leaves it so."""
    weights = np.asarray(array)
    for axis in (-2, -1) if weights.dtype.kind == "f" and weights.size else ():
        scale = scale_for(np.abs(weights).max(axis, keepdims=True))
        exact = weights / scale
        if np.allclose(codes := np.round(exact), exact, rtol=1e-6, atol=0):
            return Quantised(*jax.device_put((codes.astype(np.int8), scale)))
    return array


def _shared(stored: list[Any], array: Array) -> Array:
    """One of the `stored` arrays in place of its copy."""
    alike = (x for x in stored if isinstance(x, jax.Array) and (x.shape, x.dtype) == (array.shape, array.dtype))
    return next((x for x in alike if np.array_equal(x, array)), array)
