import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from bitrec.model.runtime import folder
from bitrec.model.runtime.errors import UserError
from bitrec.service import release
from tests.service.helpers import event, items_of, ok
from tests.support.redis import wait_until
from tests.support.service import bitrec

RENAMED = {"view": "click", "cart": "add_to_cart", "purchase": "buy"}


def variant(model, target, number=1, names=None):
    """A copy that is another model, optionally with other names for its behaviours."""
    shutil.copytree(model, target)
    old, names = folder.read_manifest(model), names or {}
    changes = {
        "created": old.created + number,
        "behaviors": [names.get(name, name) for name in old.behaviors],
        "high": [names.get(name, name) for name in old.high],
        "first_behavior": {names.get(name, name): p for name, p in old.first_behavior.items()},
    }
    return folder.seal(target, old.model_copy(update=changes))


def live_name(service):
    return ok(service.http.get("/health/ready"))["model"]


def test_the_history_is_bounded_and_rollback_walks_back(model_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(release, "KEPT", 2)
    live, names = tmp_path / "live", []
    for number in range(release.KEPT + 2):
        names.append(variant(model_folder, tmp_path / str(number), number).name)
        release.publish(tmp_path / str(number), live)
    release.publish(live, live)  # changes nothing
    assert [release.rollback(live).name for _ in range(release.KEPT)] == names[-2:0:-1]
    with pytest.raises(UserError, match="no earlier model"):
        release.rollback(live)
    assert folder.verify(live).name == names[1]
    assert release.publish(release.history_of(live) / release.WITHDRAWN, live).name == names[2]


def test_a_damaged_model_is_not_published(model_folder, tmp_path):
    release.publish(model_folder, tmp_path / "live")
    variant(model_folder, tmp_path / "new")
    (tmp_path / "new" / folder.ENCODER).write_bytes(b"cut short")
    done = bitrec("publish", tmp_path / "new", "--model", tmp_path / "live")
    assert (done.returncode, folder.ENCODER in done.stderr) == (2, True)
    assert folder.verify(tmp_path / "live") == folder.verify(model_folder)


def test_workers_refuse_a_damaged_folder_until_it_is_whole(fragile, model_folder, tmp_path):
    old, new = live_name(fragile), variant(model_folder, tmp_path / "new", 99).name
    (fragile.live / folder.ENCODER).unlink()
    shutil.copy(tmp_path / "new" / folder.MANIFEST, fragile.live)
    wait_until(lambda: fragile.metric('bitrec_model_swaps_total{outcome="refused"}'))
    assert ok(fragile.http.post("/events", json=event("u")))["model"] == old
    shutil.copy(tmp_path / "new" / folder.ENCODER, fragile.live)
    assert wait_until(lambda: live_name(fragile) == new)


def test_thirty_swaps_under_load(fragile, model_folder, tmp_path, user):
    http, stop, memory = fragile.http, threading.Event(), []
    variant(model_folder, tmp_path / "renamed", names=RENAMED)
    gone = items_of(http.get("/recommend/a-stranger"))[0]
    ok(http.put("/items", json=[{"item": gone, "available": False}]))
    ok(http.post("/events", json=event(user, "sku-5", "purchase")))

    def shop():
        models = set()
        while not stop.wait(0.02):
            path = "/events?behavior=cart&exclude_seen=purchase&k=100"
            reply = http.post(path, json=event(user, "sku-5", "purchase", id="again"))
            assert ok(reply)["source"] == "model"
            assert not {gone, "sku-5"} & set(items_of(reply))
            models.add(reply.json()["model"])
        return models

    def switched_to(model):
        wait_until(lambda: live_name(fragile) == model.name)
        memory.append(psutil.Process(fragile.process.pid).memory_info().rss)

    manifest = fragile.live / folder.MANIFEST
    with ThreadPoolExecutor(2) as pool:
        shoppers = [pool.submit(shop) for _ in range(2)]
        try:
            switched_to(release.publish(tmp_path / "renamed", fragile.live))
            switched_to(release.rollback(fragile.live))
            for source in [tmp_path / "renamed", model_folder] * 14:  # only their manifests differ
                Path(shutil.copy(source / folder.MANIFEST, tmp_path)).replace(manifest)
                switched_to(folder.read_manifest(source))
        finally:
            stop.set()
    assert all(len(shopper.result()) >= 2 for shopper in shoppers)
    assert min(memory[-5:]) < max(memory[:10]) + 10 * 2**20
    ok(http.put("/items", json=[{"item": gone, "available": True}]))
