"""From item names to numbers and back, in arrays that workers share through memory mapping.

An item's *key* is a negative 64-bit hash of its name, the same under every model. Its *id* is its
row in the model's tables, or its key if the model does not know it. Rows run from the commonest
item to the rarest.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from bitrec.model.runtime.compiled import Array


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
        places = self.sorted_keys[:-1].searchsorted(keys)
        return np.where(self.sorted_keys[places] == keys, self.sorted_rows[places], keys)

    def name(self, row: int) -> str:
        return self.text[self.bounds[row] : self.bounds[row + 1]].tobytes().decode()
