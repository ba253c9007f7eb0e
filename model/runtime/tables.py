"""What a model knows of each item, as arrays by row."""

from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.vocabulary import Vocabulary

NO_CATEGORY = 0


class Items(NamedTuple):
    vectors: Array  # (items, width) float32
    category: Array  # int32: 1 + its place in the manifest's list, or NO_CATEGORY
    popularity: (
        Array  # float32: its share of the training log's visitors, recent ones counting more
    )
    repeat_rate: Array  # float32: the share of its events that were a user coming back


class Neighbours(NamedTuple):
    """Co-visitation: row r's neighbours are rows[starts[r]:starts[r + 1]]."""

    starts: Array
    rows: Array  # int32
    follows: Array  # float32: the chance that the neighbour comes soon after r
    overlap: Array  # float32: the cosine between the two items' sets of users


Group = TypeVar("Group", Vocabulary, Items, Neighbours)


class Tables(NamedTuple):
    vocabulary: Vocabulary
    items: Items
    neighbours: Neighbours

    def save(self, folder: Path) -> None:
        for group in (self.vocabulary, self.items, self.neighbours):
            for field, array in group._asdict().items():
                np.save(_path(folder, type(group), field), array)

    @classmethod
    def load(cls, folder: Path) -> "Tables":
        return cls(_load(folder, Vocabulary), _load(folder, Items), _load(folder, Neighbours))


def _path(folder: Path, group: type, field: str) -> Path:
    return folder / f"{group.__name__.lower()}.{field}.npy"


def _load(folder: Path, group: type[Group]) -> Group:
    # Copy-on-write pages are shared like read-only ones, and numba compiles once for both the
    # trained and the loaded arrays.
    paths = (_path(folder, group, field) for field in group._fields)
    return group(*(np.asarray(np.load(path, mmap_mode="c")) for path in paths))
