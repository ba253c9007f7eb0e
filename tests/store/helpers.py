from bitrec.model.runtime.events import SECOND, Event

T0 = 1_700_000_000 * SECOND


def event(user, item, second=0, behavior="view", **fields):
    return Event(user, item, behavior, T0 + second * SECOND, **fields)


async def write(store, *events):
    return list((await store.exchange(events, ()))[0])


async def history(store, user):
    return (await store.exchange((), [user]))[1][0]


async def logged(store, kind="event"):
    """The records of one kind in all shards' logs."""
    entries = [entry for shard in range(16) for entry in await store.log.read(shard, count=10**5)]
    return [entry.record for entry in entries if entry.kind == kind]
