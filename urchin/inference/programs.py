"""Any JAX function as a flat list of equations, which can be counted or run in another way."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend import core
from jaxtyping import PyTree

LOOPS_AND_BRANCHES = {"scan", "while", "cond"}
LOOK_UPS = {"gather", "dynamic_slice"}


@dataclasses.dataclass(eq=False)
class Value:
    """An array of a program. It has a `constant` if the function holds it."""

    shape: tuple[int, ...]
    dtype: Any
    constant: Any = None


class Equation(NamedTuple):
    """outputs = primitive(*inputs, **options)."""

    primitive: core.Primitive
    options: dict[str, Any]
    inputs: list[Value]
    outputs: list[Value]

    @property
    def name(self) -> str:
        """The primitive's, such as `dot_general`."""
        return self.primitive.name

    def __call__(self, *operands: Any) -> list[Any]:
        result = self.primitive.bind(*operands, **self.options)
        return list(result) if self.primitive.multiple_results else [result]


class Program(NamedTuple):
    """The equations, and trees of values in the form of the function's arguments and of its result."""

    equations: list[Equation]
    arguments: tuple[PyTree, ...]
    result: PyTree


def trace(function: Callable[..., PyTree], *arguments: PyTree) -> Program:
    """The program for arguments of these shapes. Calls are inlined, scans unrolled and unused work left out."""
    with jax.disable_jit():
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    inputs, equations = [Value(aval.shape, aval.dtype) for aval in closed.in_avals], []
    outputs = _inline(closed, inputs, equations)
    wanted, needed = set(outputs), []
    for equation in reversed(equations):
        if wanted.intersection(equation.outputs):
            wanted.update(equation.inputs)
            needed.append(equation)
    trees = jax.tree.structure(arguments).unflatten(inputs), jax.tree.structure(shapes).unflatten(outputs)
    return Program(needed[::-1], *trees)


def read(known: dict[Value, Any], values: Sequence[Value]) -> list[Any]:
    """The arrays of `values`, each of which is known or a constant."""
    return [known[value] if value.constant is None else value.constant for value in values]


def _inline(called: Any, inputs: list[Value], equations: list[Equation]) -> list[Value]:
    def new(variable: Any, constant: Any = None) -> Value:
        return Value(variable.aval.shape, variable.aval.dtype, constant)

    def find(variables: Sequence[Any]) -> list[Value]:
        return [new(each, each.val) if isinstance(each, core.Literal) else values[each] for each in variables]

    jaxpr = getattr(called, "jaxpr", called)
    constants = map(new, jaxpr.constvars, getattr(called, "consts", ()))
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))
    for equation in jaxpr.eqns:
        inner = equation.params.get("call_jaxpr", equation.params.get("jaxpr"))
        if inner is not None and equation.primitive.name not in LOOPS_AND_BRANCHES:
            outputs = _inline(inner, find(equation.invars), equations)
        elif equation.primitive.name in ("optimization_barrier", "stop_gradient", "name"):
            outputs = find(equation.invars)
        else:
            outputs = [new(variable) for variable in equation.outvars]
            equations.append(Equation(equation.primitive, equation.params, find(equation.invars), outputs))
        values.update(zip(equation.outvars, outputs, strict=True))
    return find(jaxpr.outvars)
