"""The shop's catalogue laid over a model's items: what may be shown, and how."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from bitrec.model.runtime.compiled import Array, compiled, find
from bitrec.model.runtime.requests import Details, ItemUpdate
from bitrec.model.runtime.tables import NO_CATEGORY, Tables
from bitrec.model.runtime.vocabulary import keys_of

_NO_SUCH_CATEGORY = -1


class Shelf(NamedTuple):
    """Category and availability by row, then the same for listed items that the model lacks."""

    category: Array
    available: Array
    extra_keys: Array  # ascending
    extra_category: Array
    extra_available: Array
    unlisted_available: bool


class Catalog:
    def __init__(self, tables: Tables, categories: Sequence[str], *, listed_only: bool) -> None:
        self._vocabulary = tables.vocabulary
        self._categories = ["", *categories]
        self._codes = {name: code for code, name in enumerate(categories, start=1)}
        self._details: dict[int, dict[str, Any]] = {}
        self._extra_names: dict[int, str] = {}
        self.shelf = Shelf(
            category=tables.items.category.copy(),
            available=np.full(len(tables.items.category), not listed_only),
            extra_keys=np.empty(0, np.int64),
            extra_category=np.empty(0, np.int32),
            extra_available=np.empty(0, bool),
            unlisted_available=not listed_only,
        )
        self._new_caches()

    def update(self, items: Mapping[str, ItemUpdate]) -> None:
        ids = self._vocabulary.ids(keys_of(items))
        shelf = self._with_extras(ids[ids < 0])
        places = np.where(ids < 0, shelf.extra_keys.searchsorted(ids), ids).tolist()
        for (name, fields), item, place in zip(items.items(), ids.tolist(), places, strict=True):
            category, available = shelf[:2] if item >= 0 else shelf[3:5]
            if item < 0:
                self._extra_names[item] = name
            if "available" in fields or item not in self._details:
                available[place] = fields.get("available", True)
            if "category" in fields:
                category[place] = self._code(fields["category"])
            merged = {**self._details.get(item, {}), **fields}
            shown = (field for field in ("title", "url", "image") if merged.get(field))
            self._details[item] = {field: merged[field] for field in shown}
        self.shelf = shelf
        self._new_caches()

    def details(self, item: str) -> Details:
        ids = self._vocabulary.ids(keys_of([item]))
        return self.label(int(ids[0]), int(categories_of(ids, self.shelf)[0]))[1]

    def codes(self, categories: Iterable[str]) -> tuple[int, ...]:
        return tuple(sorted({self._codes.get(name, _NO_SUCH_CATEGORY) for name in categories}))

    def _new_caches(self) -> None:
        # Clearing the old ones would not do: a fallback on another thread may yet fill them.
        self.eligible = lru_cache(maxsize=32)(self._eligible)
        self.label = lru_cache(maxsize=50_000)(self._label)

    def _label(self, item: int, category: int) -> tuple[str | None, Details]:
        """An item's name, if the model or the catalogue has it, and what a list shows beside it."""
        name = self._vocabulary.name(item) if item >= 0 else self._extra_names.get(item)
        details = self._details.get(item, {})
        if category != NO_CATEGORY:
            details = {"category": self._categories[category], **details}
        return name, cast(Details, details)

    def _eligible(self, only: tuple[int, ...], never: tuple[int, ...]) -> tuple[Array, Array]:
        """The available rows, ascending, and extra keys, within and outside these categories."""
        shelf = self.shelf
        wanted = np.full(len(self._categories) + 1, not only)  # the last is _NO_SUCH_CATEGORY
        wanted[list(only)] = True
        wanted[list(never)] = False
        rows = np.flatnonzero(wanted[shelf.category] & shelf.available).astype(np.int32)
        return rows, shelf.extra_keys[wanted[shelf.extra_category] & shelf.extra_available]

    def _code(self, category: str | None) -> int:
        if not category:
            return NO_CATEGORY
        if category not in self._codes:
            self._categories.append(category)
            self._codes[category] = len(self._categories) - 1
        return self._codes[category]

    def _with_extras(self, keys: Array) -> Shelf:
        shelf = self.shelf
        new = np.array(sorted(key for key in keys.tolist() if key not in self._details), np.int64)
        places = shelf.extra_keys.searchsorted(new)
        return shelf._replace(
            extra_keys=np.insert(shelf.extra_keys, places, new),
            extra_category=np.insert(shelf.extra_category, places, NO_CATEGORY),
            extra_available=np.insert(shelf.extra_available, places, True),
        )


class Filter(NamedTuple):
    excluded: Array  # item ids, ascending
    categories: Array  # codes, ascending; empty lets every category through


@compiled
def categories_of(items: Array, shelf: Shelf) -> Array:
    category, _, extra_keys, extra_category, _, _ = shelf
    codes = np.zeros(len(items), np.int64)
    for n, item in enumerate(items):
        if item >= 0:
            codes[n] = category[item]
        else:
            place = find(extra_keys, item)
            codes[n] = extra_category[place] if place >= 0 else NO_CATEGORY
    return codes


@compiled
def passes(items: Array, shelf: Shelf, rules: Filter) -> Array:
    """Whether each item may be in this list."""
    _, available, extra_keys, _, extra_available, unlisted_available = shelf
    excluded, categories = rules
    allowed = np.empty(len(items), np.bool_)
    for n, item in enumerate(items):
        if item >= 0:
            allowed[n] = available[item]
        else:
            place = find(extra_keys, item)
            allowed[n] = extra_available[place] if place >= 0 else unlisted_available
        if len(excluded) and find(excluded, item) >= 0:
            allowed[n] = False
    if len(categories):
        for n, code in enumerate(categories_of(items, shelf)):
            allowed[n] &= find(categories, code) >= 0
    return allowed
