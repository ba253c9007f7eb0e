"""Loops that run once per candidate or per event are compiled by numba, and cached on disk."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

VACANT = np.iinfo(np.int64).max

# numba's cache notices a change to a function's own file, but not to those that it calls into.
_SOURCES = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = xxh3_64_hexdigest(b"".join(text for text in _SOURCES if b"@compiled" in text))


def compiled(function: Function) -> Function:
    function.__qualname__ += f"_{_VERSION}"  # names its cache file
    # Reassociation lets sums run in SIMD; infinities keep their meaning.
    jit = numba.njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
    return cast(Function, jit(function))


@compiled
def new_table(capacity: int) -> Array:
    """An open-addressing set of item ids, at most half full at `capacity`."""
    size = 16
    while size < 2 * capacity:
        size *= 2
    table = np.empty(size, np.int64)
    table[:] = VACANT
    return table


@compiled
def probe(table: Array, item: int) -> int:
    """The place of `item` in a table, or the vacant one that it would take."""
    mask = len(table) - 1
    place = ((item * 0x2545F4914F6CDD1D) >> 32) & mask
    while table[place] != item and table[place] != VACANT:
        place = (place + 1) & mask
    return place


@compiled
def find(ordered: Array, value: int) -> int:
    """The index of `value` in an ascending array, or -1."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low if low < len(ordered) and ordered[low] == value else -1


@compiled
def largest(values: Array, count: int) -> Array:
    """The indices of the `count` largest values, largest first, and earliest first on ties."""
    count = min(count, len(values))
    best = np.empty(count, np.int64)
    for index in range(len(values) if count else 0):
        if index >= count and values[index] <= values[best[count - 1]]:
            continue
        place = min(index, count - 1)
        while place and values[best[place - 1]] < values[index]:
            best[place] = best[place - 1]
            place -= 1
        best[place] = index
    return best
