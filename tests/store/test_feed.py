"""The catalogue, the trends and the counters that workers share."""

from collections import Counter

import numpy as np
import pytest

from bitrec.model.runtime.trends import Trends, pack, user_marks
from bitrec.service.store.connection import StoreError
from bitrec.service.store.feed import Feed
from tests.store.helpers import event

TRENDS = "bitrec:{all}:trends"


class Worker:
    def __init__(self, store):
        self.feed, self.trends, self.items, self.restores = Feed(store), Trends(), {}, 0

    async def refresh(self, *events):
        self.feed.add(events)
        while True:
            self.update = await self.feed.refresh()
            self.trends = self.update.apply(self.trends)
            self.items.update(self.update.items)
            self.restores += self.update.snapshot is not None
            if not self.update.more:
                return self.trends.dump()

    async def save(self):
        await self.feed.save(self.update, self.trends.dump())


def views(first, count=10):
    return [event(f"u{n}", f"item-{n % 7}", n) for n in range(first, first + count)]


def trends_of(*batches):
    trends = Trends()
    for batch in batches:
        trends.add(pack(batch))
    return trends.dump()


def totals(series):
    return sum(map(Counter, series.values()), Counter())


def test_upserts_keep_omitted_fields_and_report_only_changes(store, run):
    title = '<b>"é"\\/\0😀'
    run(store.put_items({"a": {"title": title, "url": "/a"}, "007": {}, 'q"': {"available": True}}))
    first = run(store.items())
    assert first.items == {"a": {"title": title, "url": "/a"}, "007": {}, 'q"': {"available": True}}
    run(store.put_items({"a": {"url": None, "available": False}, "007": {}, 'q"': {}}))
    second = run(store.items(first.version))
    assert second.items == {"a": {"title": title, "url": None, "available": False}}
    assert run(store.items(second.version)) == ({}, second.version, False)


def test_a_large_catalogue_comes_in_pages_and_never_expires(server, open_store, run):
    store = open_store(server.url)
    items = {f"sku-{n}": {"title": str(n)} for n in range(4_500)}
    run(store.put_items(items))
    assert run(store.items()).more
    worker = Worker(store)
    run(worker.refresh())
    assert worker.items == items
    assert {server.client.ttl(key) for key in server.client.keys("*item*")} == {-1}


def test_workers_hold_the_same_trends(store, run):
    one, two = Worker(store), Worker(store)
    run(one.refresh(*views(0)))
    assert run(two.refresh(*views(10))) == run(one.refresh()) == trends_of(views(0), views(10))
    assert not run(one.feed.refresh()).changed


def test_new_and_lagging_workers_start_from_the_snapshot(store, run):
    busy, behind, far_behind = Worker(store), Worker(store), Worker(store)
    run(far_behind.refresh(*views(0)))
    for first in (10, 20):
        run(behind.refresh())
        run(busy.refresh(*views(first)))
        run(busy.save())
    run(far_behind.save())  # an older snapshot must not replace a newer one
    expected = run(busy.refresh(*views(30)))
    assert expected == trends_of(*map(views, (0, 10, 20, 30)))
    workers = behind, far_behind, Worker(store)
    assert [run(worker.refresh()) for worker in workers] == [expected] * 3
    assert [worker.restores for worker in workers] == [0, 1, 1]


def test_one_worker_is_asked_for_a_snapshot_which_bounds_the_stream(server, open_store, run):
    store = open_store(server.url)
    feeds, asked = [Feed(store), Feed(store)], []
    for n in range(1_010):
        feeds[n % 2].add(views(n, 1))
        if (update := run(feeds[n % 2].refresh())).snapshot_due:
            asked.append(update)
    assert len(asked) == 1
    run(feeds[0].save(asked[0], trends_of()))
    run(feeds[0].save(update, trends_of()))
    assert server.client.xlen(TRENDS) == 11


def test_a_worker_follows_a_redis_that_lost_its_last_writes(server, open_store, run):
    store = open_store(server.url)
    worker, other = Worker(store), Worker(store)
    run(worker.refresh(*views(0)))
    run(worker.refresh(*views(10)))
    server.client.xdel(TRENDS, worker.update.position)
    assert run(other.refresh(*views(20))) == run(worker.refresh()) == trends_of(views(0), views(20))

    server.client.flushall()
    run(store.put_items({"new": {}}))
    assert run(worker.refresh()) == trends_of()
    assert worker.items == {"new": {}}


def test_a_list_is_credited_once_across_workers(store, run):
    for feed in (Feed(store), Feed(store)):
        feed.count("lists", 3)
        for name in ("clicked", "clicked", "purchased"):
            feed.credit("list-1", name)
        run(feed.refresh())
    assert totals(run(store.counters())) == {"lists": 6, "clicked": 1, "purchased": 1}


def test_a_delivery_whose_reply_is_lost_counts_once(server, open_store, run, monkeypatch):
    store = open_store(server.url)
    worker, shared = Worker(store), store.shared

    async def lose_reply(*args):
        monkeypatch.undo()
        await shared(*args)
        raise StoreError

    monkeypatch.setattr(store, "shared", lose_reply)
    worker.feed.count("lists")
    with pytest.raises(StoreError):
        run(worker.refresh(*views(0)))
    assert run(worker.refresh(*views(10))) == trends_of(views(0), views(10))
    assert server.client.xlen(TRENDS) == 2
    assert totals(run(store.counters())) == {"lists": 1}


def test_a_copy_that_arrives_after_later_deliveries_counts_once(store, run, monkeypatch):
    worker, shared, calls = Worker(store), store.shared, []
    monkeypatch.setattr(store, "shared", lambda *args: calls.append(args) or shared(*args))
    run(worker.refresh(*views(0)))
    run(worker.refresh(*views(10)))
    run(shared(*calls[0]))
    assert not run(worker.feed.refresh()).changed


def test_events_do_not_pile_up_while_nobody_refreshes(store, run, monkeypatch):
    monkeypatch.setattr("bitrec.service.store.feed._MAX_WAITING", 20)
    worker = Worker(store)
    for first in (0, 10, 20, 30):
        worker.feed.add(views(first))
    assert run(worker.refresh()) == trends_of(views(0, 20))


def test_an_erasure_leaves_nothing_of_a_user_in_the_shared_trends(server, open_store, run):
    store = open_store(server.url)
    feed, trends = Feed(store), Trends()
    feed.add([event("gone", "a"), event("gone", "b", 1), event("stays", "a", 2)])
    run(feed.refresh()).apply(trends)
    run(store.erase("gone"))
    update = run(feed.refresh())
    assert update.snapshot_due
    run(feed.save(update, update.apply(trends).dump()))
    assert not server.client.xlen("bitrec:{all}:trends")
    assert not run(feed.refresh()).changed

    state = run(Feed(store).refresh()).apply(Trends()).state
    gone, stays = user_marks(["gone", "stays"])
    assert set(state.trails[:, 0]) == set(state.witnesses[0]) == {0, stays} != {0, gone}
    assert np.count_nonzero(state.votes) == 1
    assert np.count_nonzero(state.keys) == 2
