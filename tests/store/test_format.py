"""A Redis that format 1 wrote, frozen as each key's DUMP. Never rewrite the sample."""

import json
import struct
from pathlib import Path

from bitrec.model.runtime.events import SECOND, History
from bitrec.model.runtime.trends import Trends
from bitrec.service.store.feed import Feed
from bitrec.service.store.store import Outcome
from tests.store.helpers import T0, event, history, logged, write


def test_format_1_is_still_read(server, open_store, run):
    minute = server.client.time()[0] // 60
    for key, dump in json.loads(Path(__file__).with_name("format-1.json").read_text()).items():
        server.client.restore(key, 0, bytes.fromhex(dump))
        # Bring what ages up to now.
        if key.endswith(":i:guest"):
            server.client.setrange(key, 6, struct.pack(">H", minute % 65536))
        if ":counts:" in key:
            server.client.rename(key, f"bitrec:{{all}}:counts:{minute}")

    store = open_store(server.url, history_length=3)
    run(store.check())
    assert run(history(store, "u{1}")) == History(
        ["b", "c", "é"], ["view", "view", "cart"], [T0 + SECOND, T0 + SECOND, T0 + 2 * SECOND]
    )
    again = event("guest", "z", id="e1"), event("u{1}", "a", 1), event("gone", "a")
    assert run(write(store, *again)) == [Outcome.DUPLICATE, Outcome.DUPLICATE, Outcome.ERASED]
    assert list(event("u{1}", "a", 1, recommendation_id="r")) in run(logged(store))
    assert [record[:2] for record in run(logged(store, "merge"))] == [["guest", "u{1}"]]

    feed = Feed(store)
    feed.credit("r", "clicked")
    update = run(feed.refresh())
    assert update.items == {"a": {"title": "Apple", "url": None, "available": False}}
    assert (update.snapshot, list(map(Trends().add, update.batches))) == (b"dumped trends", [1])
    assert run(store.counters()) == {minute: {"served": 1, "clicked": 1}}

    run(store.erase("u{1}"))
    assert {name for name, _ in run(logged(store, "erase"))} == {"gone", "guest", "u{1}"}
