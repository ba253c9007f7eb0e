"""What is trending: a fixed-size function of the accepted events and of their order alone.

Each item has a *heat* per channel: the number of users who met it, fading at the channel's
lifetime. Three rules keep one user or one timestamp from deciding it:

- A user counts once per item and tier (looked, committed, bought).
- Time is the median of the last few users' timestamps, and never runs backwards.
- A quiet spell ages the trends by `MAX_SILENCE` at most, so they outlast it.

Heat is stored inflated to a common epoch, so an event touches one slot and the rest fade for free.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgpack
import numpy as np

from bitrec.model.runtime.behaviors import LOW_KINDS, kind_of
from bitrec.model.runtime.compiled import Array, compiled
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import DAY, HOUR, MINUTE, Event
from bitrec.model.runtime.trails import (
    PAIR_LIFETIME,
    SLOT_BITS,
    Pairs,
    empty_trails,
    erase_trail,
    extend,
    tag_of,
)
from bitrec.model.runtime.vocabulary import keys_of

FORMAT = 1

LOOKED, COMMITTED, BOUGHT = range(3)
# A channel is a lifetime and the lowest tier that it counts.
LIFETIMES = np.array([10 * MINUTE, HOUR, 6 * HOUR, 2 * DAY, 14 * DAY, 2 * DAY, 14 * DAY], float)
TIERS = np.array([LOOKED] * 5 + [COMMITTED, BOUGHT])
CHANNELS = len(LIFETIMES)
HOURLY, TODAY, LATELY, LASTING, SALES = 1, 2, 3, 4, 6

MAX_SILENCE = 6 * HOUR
LEADERS = 64
# An item lives in one of its bucket's slots; a newcomer evicts the bucket's coldest.
_WAYS = 8
_BUCKETS = (1 << SLOT_BITS) // _WAYS
NO_SLOT = _BUCKETS * _WAYS  # a last slot that stays empty
_VOTES = 1 << 19
_WITNESSES = 5
_MAX_INFLATION = 300 * LIFETIMES.min()  # e ** 300 fits a float64

# The entries of `State.clock`. AGE is the trends' own time, and EPOCH is on that scale.
NOW, LATEST, AGE, EPOCH, _TURN = range(5)
FIRST, LAST = range(2)


class Sightings(NamedTuple):
    """Accepted events as the trends take them."""

    keys: Array
    users: Array  # marks: 32 bits of a hash of each id
    tiers: Array
    times: Array


class State(NamedTuple):
    keys: Array  # by slot; 0 where empty
    heat: Array  # (slots, channels), inflated
    seen: Array  # (slots, 2): the AGE at which the item was first and last counted
    totals: Array  # by channel, inflated
    leaders: Array  # (channels, LEADERS): the hottest slots, hottest first
    votes: Array  # marks of the (user, item, tier) that have counted; new ones overwrite old
    witnesses: Array  # (2, _WITNESSES): the last few users, and their times
    clock: Array
    trails: Array


@lru_cache(maxsize=256)
def tier_of(behavior: str) -> int:
    kind = kind_of(behavior)
    return BOUGHT if kind == "purchase" else LOOKED if kind in (None, *LOW_KINDS) else COMMITTED


def user_marks(users: Sequence[str]) -> Array:
    return keys_of(users).astype(np.int32)


def pack(events: Sequence[Event]) -> bytes:
    """A batch of events for `Trends.add`."""
    items = [event.item for event in events]
    users = user_marks([event.user for event in events]).astype("<i4").tobytes()
    tiers = bytes(tier_of(event.behavior) for event in events)
    times = np.array([event.time for event in events], "<i8").tobytes()
    return bytes(msgpack.packb([FORMAT, items, users, tiers, times]))


def pack_erasure(users: Sequence[str]) -> bytes:
    """A batch with users and no items. It erases their links to items, and leaves the counts."""
    return bytes(msgpack.packb([FORMAT, [], user_marks(users).astype("<i4").tobytes(), b"", b""]))


def _unpack(packed: bytes) -> list[Any]:
    version, *fields = msgpack.unpackb(packed)
    if version > FORMAT:
        raise UserError(f"the trends have format {version}; upgrade bitrec to read them")
    return list(fields)


class Trends:
    def __init__(self) -> None:
        slots = NO_SLOT + 1
        self.state = State(
            keys=np.zeros(slots, np.int64),
            heat=np.zeros((slots, CHANNELS)),
            seen=np.zeros((slots, 2), np.int64),
            totals=np.zeros(CHANNELS),
            leaders=np.full((CHANNELS, LEADERS), NO_SLOT),
            votes=np.zeros(_VOTES, np.int32),
            witnesses=np.zeros((2, _WITNESSES), np.int64),
            clock=np.zeros(5, np.int64),
            trails=empty_trails(),
        )
        self.pairs = Pairs.empty()
        self._names = np.empty(slots, object)
        self.version = 0

    def add(self, packed: bytes) -> int:
        items, users, tiers, times = _unpack(packed)
        columns = ((users, "<i4"), (tiers, "i1"), (times, "<i8"))
        arrays = (np.frombuffer(column, kind).copy() for column, kind in columns)
        sightings = Sightings(keys_of(items), *arrays)
        if not items:
            _forget(self.state, sightings.users)
        self.count(sightings, np.array(items, object))
        return len(items)

    def count(self, sightings: Sightings, names: Array) -> None:
        slots = _count(self.state, self.pairs, sightings)
        self._names[slots] = names
        self.version += 1

    def name(self, key: int) -> str | None:
        name: str | None = self._names[slot_of(self.state.keys, key)]
        # A fallback may look from another thread, between a slot's new key and its new name.
        return name if name and keys_of([name])[0] == key else None

    def hottest(self, count: int) -> Array:
        """The keys of about `count` items with the most lasting heat, in no order."""
        keys = self.state.keys
        slots = np.flatnonzero(keys)
        if len(slots) > count:
            slots = slots[np.argpartition(-self.state.heat[slots, LASTING], count)[:count]]
        return keys[slots]

    def dump(self) -> bytes:
        state = self.state
        places = list(
            map(np.flatnonzero, (state.keys, state.votes, state.trails[:, 1], self.pairs.weights))
        )
        arrays = [array[part].tobytes() for array, part in self._parts(*places)]
        used = [part.astype("<i4").tobytes() for part in places]
        return bytes(msgpack.packb([FORMAT, self._names[places[0]].tolist(), used, arrays]))

    @classmethod
    def restore(cls, dumped: bytes) -> "Trends":
        trends = cls()
        names, used, arrays = _unpack(dumped)
        places = [np.frombuffer(column, "<i4") for column in used]
        for (array, part), stored in zip(trends._parts(*places), arrays, strict=True):
            array[part] = np.frombuffer(stored, array.dtype).reshape(-1, *array.shape[1:])
        trends._names[places[0]] = names
        return trends

    def _parts(
        self, slots: Array, votes: Array, trails: Array, ways: Array
    ) -> list[tuple[Array, Array | slice]]:
        """Each array of the state, with the part of it that is in use."""
        used = {"keys": slots, "heat": slots, "seen": slots, "votes": votes, "trails": trails}
        own = [(array, used.get(name, slice(None))) for name, array in self.state._asdict().items()]
        return own + [(array, ways) for array in self.pairs]


@compiled
def first_slot(key: int) -> int:
    return (key & (_BUCKETS - 1)) * _WAYS


@compiled
def slot_of(keys: Array, key: int) -> int:
    first = first_slot(key)
    for slot in range(first, first + _WAYS):
        if keys[slot] == key:
            return slot
    return NO_SLOT


@compiled
def _count(state: State, pairs: Pairs, sightings: Sightings) -> Array:
    """Take events in, and return the slot of each."""
    keys, heat, seen, totals, leaders, votes, witnesses, clock, trails = state
    slots = np.empty(len(sightings.keys), np.int64)
    for n in range(len(slots)):
        key, user, tier = sightings.keys[n], sightings.users[n], sightings.tiers[n]
        slots[n] = slot = slot_of(keys, key)
        place, mark = _vote(key, user, tier)
        _tick(clock, witnesses, user, sightings.times[n])
        if votes[place] == mark:
            if slot != NO_SLOT:
                extend(trails, pairs, user, tag_of(slot, key), 0.0)
            continue
        votes[place] = mark
        if clock[AGE] - clock[EPOCH] > _MAX_INFLATION:
            _deflate(heat, totals, pairs.weights, clock)
        age = clock[AGE] - max(0, clock[NOW] - sightings.times[n])
        if slot == NO_SLOT:
            slots[n] = slot = _evict(heat, leaders, key)
            keys[slot], seen[slot, FIRST], seen[slot, LAST] = key, age, age
        seen[slot, FIRST], seen[slot, LAST] = (
            min(seen[slot, FIRST], age),
            max(seen[slot, LAST], age),
        )
        weight = math.exp((age - clock[EPOCH]) / PAIR_LIFETIME)
        extend(trails, pairs, user, tag_of(slot, key), weight)
        for channel in range(CHANNELS):
            if tier >= TIERS[channel]:
                weight = math.exp((age - clock[EPOCH]) / LIFETIMES[channel])
                heat[slot, channel] += weight
                totals[channel] += weight
                _promote(heat, leaders, channel, slot)
    return slots


@compiled
def _vote(key: int, user: int, tier: int) -> tuple[int, int]:
    """Its place in `State.votes`, and its mark there."""
    vote = (key + user * 3 + tier) * 0x2545F4914F6CDD1D
    return (vote >> 40) & (_VOTES - 1), int(np.int32(vote >> 8)) | 1


@compiled
def _forget(state: State, users: Array) -> None:
    for user in users:
        erase_trail(state.trails, user)
        for seat in range(_WITNESSES):
            if state.witnesses[0, seat] == user:
                state.witnesses[0, seat] = 0
        for key in state.keys:
            for tier in range(BOUGHT + 1 if key else 0):
                place, mark = _vote(key, user, tier)
                if state.votes[place] == mark:
                    state.votes[place] = 0


@compiled
def _tick(clock: Array, witnesses: Array, user: int, time: int) -> None:
    seat = 0
    while seat < _WITNESSES and witnesses[0, seat] != user:
        seat += 1
    if seat == _WITNESSES:
        seat = clock[_TURN] = (clock[_TURN] + 1) % _WITNESSES
    witnesses[0, seat], witnesses[1, seat] = user, time
    for claim in witnesses[1]:
        support = 0
        for other in witnesses[1]:
            support += other >= claim
        if claim > clock[NOW] and 2 * support > _WITNESSES:
            clock[AGE] += min(claim - clock[NOW], MAX_SILENCE)
            clock[NOW] = claim
    clock[LATEST] = max(clock[NOW], time)


@compiled
def _deflate(heat: Array, totals: Array, weights: Array, clock: Array) -> None:
    weights *= np.float32(math.exp((clock[EPOCH] - clock[AGE]) / PAIR_LIFETIME))
    for channel in range(CHANNELS):
        fade = math.exp((clock[EPOCH] - clock[AGE]) / LIFETIMES[channel])
        totals[channel] *= fade
        for slot in range(NO_SLOT):
            heat[slot, channel] *= fade
    clock[EPOCH] = clock[AGE]


@compiled
def _evict(heat: Array, leaders: Array, key: int) -> int:
    coldest = first = first_slot(key)
    for slot in range(first, first + _WAYS):
        if heat[slot, LASTING] < heat[coldest, LASTING]:
            coldest = slot
    for channel in range(CHANNELS):
        if heat[coldest, channel] >= heat[leaders[channel, -1], channel]:
            kept = 0
            for leader in leaders[channel]:
                if leader != coldest:
                    leaders[channel, kept] = leader
                    kept += 1
            leaders[channel, kept:] = NO_SLOT
        heat[coldest, channel] = 0
    return coldest


@compiled
def _promote(heat: Array, leaders: Array, channel: int, slot: int) -> None:
    """Heat only rises, so moving this one slot up keeps the leaders in order."""
    if heat[slot, channel] <= heat[leaders[channel, -1], channel] and leaders[channel, -1] != slot:
        return
    place = 0
    while place < LEADERS - 1 and leaders[channel, place] != slot:
        place += 1
    while place and heat[leaders[channel, place - 1], channel] < heat[slot, channel]:
        leaders[channel, place] = leaders[channel, place - 1]
        place -= 1
    leaders[channel, place] = slot
