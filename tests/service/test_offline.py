"""What evaluation scores is what the service answers."""

import numpy as np
import polars as pl

from bitrec.model.data.log import read_log
from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.vocabulary import keys_of
from bitrec.model.training import evaluation
from bitrec.model.training.targets import askable
from bitrec.model.training.timeline import Timeline
from tests.service.helpers import event, items_of, ok, refused
from tests.support.redis import single
from tests.support.service import serving


def test_200_histories_get_the_lists_that_evaluation_scored(either_folder, log_path, tmp_path):
    line = Timeline.of(read_log([log_path]).events.filter(pl.int_range(pl.len()) < 3_000))
    columns = (
        line.user_names[line.users],
        line.item_names[line.items],
        line.behavior_names[line.behaviors],
        line.times.tolist(),
    )
    events = [event(*row, timestamp=time) for *row, time in zip(*columns, strict=True)]
    recommender = Recommender.load(either_folder, "cpu")
    targets = askable(line, 2_000, len(line))[::2][:200]
    assert len(targets) == 200
    options = "--refresh-seconds", 0, "--no-auto-archive"
    with single(tmp_path) as redis, serving(either_folder, redis.url, *options) as service:
        posted = 0
        for target, (_, asked), by_system in evaluation.lists(recommender, line, targets):
            for start in range(posted, target, 1_000):
                ok(service.http.post("/events", json=events[start:target][:1_000]))
            posted = target
            body = {"user": events[target]["user"], "k": asked.k, "behavior": asked.behavior}
            body["exclude_seen"] = asked.exclude_seen or "none"
            served = items_of(service.http.post("/recommend", json=body))
            ids = recommender.tables.vocabulary.ids(keys_of(served))
            np.testing.assert_array_equal(ids[:10], by_system[evaluation.SERVED][:10])

        journey = service.http.get(f"/journey/{events[0]['user']}")
        if recommender.manifest.arch == "gnmr":
            assert refused(journey) == []
            assert "has no journey" in journey.text
        else:
            assert len(ok(journey)["steps"]) == 3
