"""From item names to numbers and back, in arrays that workers share through memory mapping.

An item's *key* is a negative 64-bit hash of its name, the same under every model. Its *id* is its
row in the model's tables, or its key if the model does not know it. Rows run from the commonest
item to the rarest.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from bitrec.model.runtime.compiled import Array, compiled


def keys_of(names: Iterable[str]) -> Array:
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, names)), np.uint64)
    return (hashes | np.uint64(1 << 63)).view(np.int64)


class Vocabulary(NamedTuple):
    keys: Array  # by row
    sorted_keys: Array
    sorted_rows: Array  # the row of each sorted key
    text: Array  # every name's UTF-8, by row
    bounds: Array  # row r's name is text[bounds[r]:bounds[r + 1]]

    @classmethod
    def of(cls, names: Sequence[str] | Array) -> "Vocabulary":
        keys, encoded = keys_of(names), [name.encode() for name in names]
        order = np.argsort(keys).astype(np.int32)
        text = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(keys, keys[order], order, text, np.cumsum([0, *map(len, encoded)]))

    def ids(self, keys: Array) -> Array:
        return _ids(keys.ravel(), self.sorted_keys, self.sorted_rows).reshape(keys.shape)

    def name(self, row: int) -> str:
        return self.text[self.bounds[row] : self.bounds[row + 1]].tobytes().decode()


@compiled
def id_of(key: int, sorted_keys: Array, sorted_rows: Array) -> int:
    """Keys are spread evenly, so a few guesses in proportion land beside the right place."""
    last = len(sorted_keys) - 1
    density, place = len(sorted_keys) / 2.0**63, last // 2
    for _ in range(4):
        place = min(max(place + int((key - sorted_keys[place]) * density), 0), last)
    while place < last and sorted_keys[place] < key:
        place += 1
    while place > 0 and sorted_keys[place] > key:
        place -= 1
    return int(sorted_rows[place]) if sorted_keys[place] == key else key


@compiled
def _ids(keys: Array, sorted_keys: Array, sorted_rows: Array) -> Array:
    ids = np.empty(len(keys), np.int64)
    for n, key in enumerate(keys):
        ids[n] = id_of(key, sorted_keys, sorted_rows)
    return ids
