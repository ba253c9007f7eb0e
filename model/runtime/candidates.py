"""The items worth scoring for one request: the best eligible ones of each source."""

import numpy as np

from bitrec.model.runtime.catalog import Filter, Shelf, passes
from bitrec.model.runtime.compiled import VACANT, Array, compiled, largest, new_table, probe
from bitrec.model.runtime.links import PULL, Links
from bitrec.model.runtime.past import ITEM
from bitrec.model.runtime.trends import CHANNELS

# Items taken from each source, the user's own not counted. A longer list raises the first to k.
FROM_MODEL, FROM_LINKS, PER_TREND = 32, 32, 12


@compiled
def most_candidates(extra: int, k: int) -> int:
    """Beside the user's own items."""
    return max(k, FROM_MODEL) + FROM_LINKS + CHANNELS * PER_TREND + extra


@compiled
def gather(
    past: Array,
    found: Array,
    links: Links,
    leaders: Array,
    extra: Array,
    shelf: Shelf,
    rules: Filter,
    k: int,
) -> tuple[Array, int]:
    """Distinct eligible items, and how many of `found`, the model's best, were eligible."""
    room = len(past) + most_candidates(len(extra), k)
    chosen, table = np.empty(room, np.int64), new_table(room)
    own = np.empty(len(past), np.int64)
    for n in range(len(past)):
        own[n] = past[len(past) - 1 - n, ITEM]
    size = owned = _take(own, passes(own, shelf, rules), len(own), chosen, 0, 0, table)

    allowed = passes(found, shelf, rules)
    size = _take(found, allowed, max(k, FROM_MODEL), chosen, size, owned, table)

    pull = np.empty(len(links.items), np.float32)
    linkable = passes(links.items, shelf, rules)
    for n, item in enumerate(links.items):
        place = probe(table, item)
        pull[n] = links.evidence[n, PULL] if linkable[n] and table[place] == VACANT else -1
    for n in largest(pull, FROM_LINKS):
        if pull[n] >= 0:
            table[probe(table, links.items[n])] = chosen[size] = links.items[n]
            size += 1

    # The first few leaders are enough unless one of them is filtered out.
    for trend in leaders:
        head = passes(trend[: PER_TREND + owned], shelf, rules)
        allowed_here = head if head.all() else passes(trend, shelf, rules)
        size = _take(trend, allowed_here, PER_TREND, chosen, size, owned, table)
    size = _take(extra, passes(extra, shelf, rules), len(extra), chosen, size, owned, table)
    return chosen[:size], allowed.sum()


@compiled
def _take(
    source: Array, allowed: Array, quota: int, chosen: Array, size: int, owned: int, table: Array
) -> int:
    """Add the first `quota` allowed items of a source, passing over the first `owned` chosen."""
    for n, item in enumerate(source[: len(allowed)]):
        if not quota:
            break
        if not allowed[n]:
            continue
        quota -= 1
        place = probe(table, item)
        if table[place] == VACANT:
            table[place] = chosen[size] = item
            size += 1
        else:
            for earlier in range(owned):
                quota += chosen[earlier] == item
    return size
