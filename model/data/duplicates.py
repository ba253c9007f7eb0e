"""The service's rules for duplicate events, over a whole log."""

import polars as pl

from bitrec.model.runtime.events import DAY

_SAME = ["user", "item", "behavior", "time"]


def drop_duplicates(events: pl.DataFrame) -> pl.DataFrame:
    """Keep the first of each event. The events are sorted by time; `id` and `timed` are optional.

    With an id, the same user's same id within a day is a duplicate. Without one, an equal user,
    item, behaviour and given time is.
    """
    rows = events.with_row_index()
    has_id = pl.col("id").is_not_null() if "id" in events else pl.lit(False)
    timed = pl.col("timed").fill_null(True) if "timed" in events else pl.lit(True)
    alike = _sharing(rows, _SAME)
    dropped = [alike.filter(~pl.struct(_SAME).is_first_distinct() & ~has_id & timed)["index"]]
    if "id" in events:
        rest = _sharing(rows.select("index", "user", "id", "time").drop_nulls(), ["user", "id"])
        # The day runs from the event that was kept, so each round settles one day of each id.
        while not rest.is_empty():
            rest = rest.with_columns(age=pl.col("time") - pl.first("time").over("user", "id"))
            rest = rest.filter(~pl.struct("user", "id").is_first_distinct())
            dropped.append(rest.filter(pl.col("age") < DAY)["index"])
            rest = rest.filter(pl.col("age") >= DAY)
    indices = pl.concat(dropped)
    if indices.is_empty():
        return events
    return events.filter(~rows["index"].is_in(indices.implode()))


def _sharing(rows: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """The rows whose key may repeat. Comparing hashes first takes a fraction of the memory."""
    hashes = rows.select(key).hash_rows()
    ordered = hashes.sort()
    return rows.filter(hashes.is_in(ordered.filter(ordered == ordered.shift()).implode()))
