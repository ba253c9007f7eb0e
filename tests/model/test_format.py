"""Model folders that format 1 wrote, of a tiny simulated shop. Never rewrite the sample."""

import json
import shutil
from pathlib import Path

import pytest

from bitrec.model.runtime.recommender import Recommender
from bitrec.model.training.model import Model


@pytest.mark.parametrize("arch", ["bitrec", "gnmr"])
def test_format_1_gives_the_lists_that_it_gave(tmp_path, arch):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    folder = tmp_path / arch
    served, from_checkpoint = Recommender.load(folder, "cpu"), Model.load(folder).recommender()
    for events, items, scores in json.loads((tmp_path / f"{arch}.json").read_text()):
        for recommender in served, from_checkpoint:
            entries = recommender.top(events, k=3)
            assert [entry["item"] for entry in entries] == items
            assert [entry["score"] for entry in entries] == pytest.approx(scores, abs=1e-3)
    assert served.catalog.details("sku-1")["title"]
