"""Run a step of n neurons on tiles. Triton's arrays have sides that are powers of two, and cannot be cut or joined.

An axis of k n entries, such as k currents for each neuron, becomes k runs of tiles, and the last tile of each run is
padded. Cutting and joining such arrays then only regroups tiles. Padding never reaches a result, since sums mask it.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jaxtyping import Array

from urchin.errors import UrchinError

LONGEST_SIDE = 128

Index = tuple[int, ...]
Shape = tuple[int, ...]
Tiled = Callable[[Index], Any]
"""An array, as the function from a tile's place to that tile. A large matrix is thus read a tile at a time."""

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_ELEMENTWISE_PARAMETERS = {"accuracy", "new_dtype", "out_dtype", "out_sharding", "sharding", "weak_type", "y"}
"""An operation that mixes entries has parameters beyond these, to name its axes."""


class Tiling(NamedTuple):
    """How the arrays of `n` neurons are cut. An axis whose length is no multiple of `n` stays whole."""

    n: int

    @property
    def side(self) -> int:
        """A tile's length along each axis that is cut."""
        return min(LONGEST_SIDE, 1 << (self.n - 1).bit_length())

    def tile_shape(self, shape: Shape) -> Shape:
        """The shape of each tile of an array."""
        return tuple(size if size % self.n else self.side for size in shape)

    def parts(self, shape: Shape) -> dict[Index, tuple[slice, ...]]:
        """For each tile, the part of the array that it holds."""
        axes = [self._spans(size) for size in shape]
        return dict(zip(np.ndindex(*map(len, axes)), itertools.product(*axes), strict=True))

    def cut(self, x: Array, leading: int = 0) -> dict[Index, Array]:
        """The tiles of `x`, each with all of its `leading` axes."""
        full = x.shape[:leading] + self.tile_shape(x.shape[leading:])
        tiles = {index: x[..., *part] for index, part in self.parts(x.shape[leading:]).items()}
        return {i: jnp.zeros(full, x.dtype).at[*map(slice, tile.shape)].set(tile) for i, tile in tiles.items()}

    def join(self, tiles: dict[Index, Array], like: jax.ShapeDtypeStruct, leading: int = 0) -> Array:
        """The inverse of `cut`."""
        whole = jnp.zeros(like.shape, like.dtype)
        for index, part in self.parts(like.shape[leading:]).items():
            whole = whole.at[..., *part].set(tiles[index][..., *(slice(span.stop - span.start) for span in part)])
        return whole

    def run(self, program: ClosedJaxpr, arguments: Sequence[Tiled]) -> list[Tiled]:
        """Evaluate a traced function. One that mixes neurons other than by a sum is refused."""
        constants = [self.cut(jnp.asarray(constant)).__getitem__ for constant in program.consts]
        known = dict(zip([*program.jaxpr.constvars, *program.jaxpr.invars], [*constants, *arguments], strict=True))

        def read(name: Any) -> Tiled:
            return (lambda _: name.val) if isinstance(name, Literal) else known[name]

        for equation in program.jaxpr.eqns:
            operands = [read(name) for name in equation.invars]
            if equation.primitive.name in _CALLS:
                results = self.run(equation.params[_CALLS[equation.primitive.name]], operands)
            else:
                results = [cache(partial(self._tile, equation, operands, k)) for k in range(len(equation.outvars))]
            for name, result in zip(equation.outvars, results, strict=True):
                known[name] = result
                if len(shape := _shape(name)) < 2:  # at once, or the recursion would be as deep as the program is long
                    list(map(result, self.parts(shape)))
        return [read(name) for name in program.jaxpr.outvars]

    def _spans(self, size: int) -> list[slice]:
        if size % self.n:
            return [slice(0, size)]
        ends = range(self.n, size + 1, self.n)
        return [slice(at, min(at + self.side, end)) for end in ends for at in range(end - self.n, end, self.side)]

    def _tile(self, equation: JaxprEqn, operands: Sequence[Tiled], output: int, index: Index) -> Any:
        name, given = equation.primitive.name, equation.params
        shapes, shape = [_shape(name) for name in equation.invars], _shape(equation.outvars[output])

        def at(operand: int, places: Sequence[int]) -> Any:
            return operands[operand](tuple(i * (size > 1) for i, size in zip(places, shapes[operand], strict=False)))

        def plainly() -> Any:
            result = equation.primitive.bind(*(at(k, [*index, 0, 0]) for k in range(len(operands))), **given)
            return result[output] if equation.primitive.multiple_results else result

        if name == "slice" and shapes == [shape]:  # the gradient of padding ends in one
            return at(0, index)
        if all(self.tile_shape(each) == each for each in (*shapes, shape)):
            return plainly()
        if given.keys() <= _ELEMENTWISE_PARAMETERS and name != "dynamic_update_slice":
            return plainly()
        if name == "broadcast_in_dim":
            axes = given["broadcast_dimensions"]
            return lax.broadcast_in_dim(at(0, [index[axis] for axis in axes]), self.tile_shape(shape), axes)
        if name in ("reshape", "squeeze") and max(shape) == max(shapes[0]) == math.prod(shape):
            return at(0, [max(index)] * len(shapes[0])).reshape(self.tile_shape(shape))
        if name == "reduce_sum":
            return self._sum(operands[0], shapes[0], given["axes"], index)
        if name in ("concatenate", "pad", "slice", "split") and len(shape) == 1 and shape[0] % self.n == 0:
            offset = _offset(name, given, output)
            place = index[0] + offset // self.n * len(self._spans(self.n))
            for operand, (size,) in zip(operands, shapes if name == "concatenate" else shapes[:1], strict=False):
                if size % self.n or offset % self.n:
                    break
                if 0 <= place < (count := len(self._spans(size))):
                    return operand((place,))
                if name == "pad":
                    return jnp.full(self.side, operands[1](()))
                place -= count
        raise UrchinError(f"The fused mode cannot take {name} across tiles of neurons. Use the serial mode.")

    def _sum(self, operand: Tiled, shape: Shape, axes: Sequence[int], index: Index) -> Array:
        def of_tile(place: Index, part: tuple[slice, ...]) -> Array:
            tile = operand(place)
            for axis in axes:
                if (real := part[axis].stop - part[axis].start) < tile.shape[axis]:
                    tile = jnp.where(lax.broadcasted_iota(jnp.int32, tile.shape, axis) < real, tile, 0)
            return tile.sum(tuple(axes))

        kept = [axis for axis in range(len(shape)) if axis not in axes]
        parts = self.parts(shape).items()
        return reduce(jnp.add, (of_tile(*each) for each in parts if tuple(each[0][axis] for axis in kept) == index))


def _shape(name: Any) -> Shape:
    return name.aval.shape


def _offset(name: str, given: dict[str, Any], output: int) -> int:
    """Where in its operands the result of a rearrangement begins."""
    if name == "split":
        return int(sum(given["sizes"][:output]))
    if name == "slice" and given["strides"] in (None, (1,)):
        return int(given["start_indices"][0])
    if name == "pad" and not given["padding_config"][0][2]:
        return -int(given["padding_config"][0][0])
    if name == "concatenate":
        return 0
    raise UrchinError(f"The fused mode cannot take {name} with a stride. Use the serial mode.")
