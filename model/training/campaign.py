"""Lists for every user of a log, as the service would give them after importing it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from bitrec.model.runtime.recommender import Recommender
from bitrec.model.runtime.requests import Options, Request
from bitrec.model.training.progress import track
from bitrec.model.training.timeline import Timeline, TrendClock

SUFFIXES = ".parquet", ".csv"
_TEXT = "reason", "because", "category", "title", "url", "image"
_SCHEMA = pl.Schema(
    {"user": pl.String, "rank": pl.Int32, "item": pl.String, "score": pl.Float64}
    | dict.fromkeys(_TEXT, pl.String)
)
_BATCH, _PART_ROWS = 256, 200_000
# What a spreadsheet would run as a formula. A negative number is only an id.
_FORMULA, _NUMBER = r"^[=+\-@\t\r]", r"^-\d+(\.\d+)?$"


def write_lists(recommender: Recommender, events: pl.DataFrame, options: Options, out: Path) -> int:
    timeline, length = Timeline.of(events), recommender.manifest.history_length
    behaviors = [recommender.behaviors.resolve(name) for name in timeline.behavior_names]
    recommender.trends = TrendClock(timeline, behaviors).advance(len(timeline))
    lasts = timeline.by_user[np.bincount(timeline.users).cumsum() - 1]
    out.parent.mkdir(parents=True, exist_ok=True)
    # Parts go to disk as they are made, so memory does not grow with the users.
    with TemporaryDirectory(dir=out.parent, prefix=".lists-") as folder:
        rows: list[dict[str, object]] = []
        starts = range(0, len(lasts), _BATCH)
        for start in track(starts, "Recommending", len(starts)):
            histories = (
                timeline.history(e, length, inclusive=True) for e in lasts[start : start + _BATCH]
            )
            answers = recommender.recommend([Request(history, options) for history in histories])
            for user, answer in zip(
                timeline.user_names[start : start + _BATCH], answers, strict=True
            ):
                rows += (
                    {"user": user, "rank": n, **e} for n, e in enumerate(answer.items, start=1)
                )
            if len(rows) >= _PART_ROWS or start == starts[-1]:
                pl.DataFrame(rows, _SCHEMA).write_parquet(Path(folder, f"{start:012}.parquet"))
                rows = []
        lists, draft = (
            pl.scan_parquet(sorted(Path(folder).iterdir()), glob=False),
            Path(folder, "all"),
        )
        if out.suffix.lower() == ".csv":
            lists.with_columns(_as_text(pl.col(pl.String))).sink_csv(draft)
        else:
            lists.sink_parquet(draft)
        draft.replace(out)
    return len(lasts)


def _as_text(cells: pl.Expr) -> pl.Expr:
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return pl.when(runs).then(cells.str.replace("^", "'")).otherwise(cells)
