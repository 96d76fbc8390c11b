"""Padding to a few sizes, since each new shape is compiled anew."""

import numpy as np
from jaxtyping import Integer
from numpy.typing import ArrayLike


def padded_size(size: ArrayLike, per_doubling: int = 1, multiple: int = 1) -> Integer[np.ndarray, "*shape"]:
    """The next of `per_doubling` sizes to each doubling that is a multiple of `multiple`. Both are powers of two."""
    step = np.maximum(multiple, 2 ** np.log2(np.maximum(size, 1)).astype(int) // per_doubling)
    return np.asarray(-(np.negative(size) // step) * step)


def pad_to(array: np.ndarray, *sizes: int) -> np.ndarray:
    """`array`, with zeros at the ends of its first axes until they have these sizes."""
    shape = (*sizes, *array.shape[len(sizes) :])
    return np.pad(array, [(0, wanted - size) for wanted, size in zip(shape, array.shape, strict=True)])
