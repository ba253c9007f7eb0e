"""Loops that run once per candidate or per event are compiled by numba, and cached on disk."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

VACANT = np.iinfo(np.int64).max
_CACHE_LINE = 64  # bytes

# numba's cache notices a change to a function's own file, but not to those that it calls into.
_SOURCES = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = xxh3_64_hexdigest(b"".join(text for text in _SOURCES if b"@compiled" in text))


def compiled(function: Function) -> Function:
    function.__qualname__ += f"_{_VERSION}"  # names its cache file
    # Reassociation lets sums run in SIMD; infinities keep their meaning.
    jit = numba.njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
    return cast(Function, jit(function))


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start to fetch the element at a flat index. Rows of large tables lie far apart, and waiting
    for each in turn costs more than all the arithmetic."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 2, 1)]  # to read, into L2, as data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [address, *flags]
        )

    return numba.void(array, numba.intp), emit


@compiled
def prefetch_row(table: Array, row: int) -> None:
    for column in range(0, table.shape[1], _CACHE_LINE // table.itemsize):
        prefetch(table, row * table.shape[1] + column)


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
