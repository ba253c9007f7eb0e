"""Who an event belongs to, after logins have merged visitors and users have been erased.

Events here have a `user` and a `seen` time: the earliest moment at which the event is known to
have existed. Merges and erasures reach the events seen up to their own time, as they do in Redis.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from bitrec.model.data.digest import user_digest

MERGES = pl.Schema(
    {
        "visitor": pl.String(),
        "user": pl.String(),
        "time": pl.Int64(),
        "visitor_digest": pl.String(),
        "user_digest": pl.String(),
    }
)
ERASURES = pl.Schema({"user_digest": pl.String(), "erased": pl.Int64()})


class Merge(NamedTuple):
    visitor: str
    user: str
    time: int


def merge_table(merges: Iterable[Merge]) -> pl.DataFrame:
    rows = [(*merge, user_digest(merge.visitor), user_digest(merge.user)) for merge in merges]
    return pl.DataFrame(rows, MERGES, orient="row")


def erasure_table(erasures: Mapping[str, int]) -> pl.DataFrame:
    return pl.DataFrame(list(erasures.items()), ERASURES, orient="row")


def erasure_time(erasures: pl.DataFrame, column: str = "user_digest") -> pl.Expr:
    """When the user with this digest was last erased, or -1."""
    latest = _latest(erasures)
    return pl.col(column).replace_strict(
        latest["user_digest"], latest["erased"], default=-1, return_dtype=pl.Int64
    )


def with_visitors(erasures: pl.DataFrame, merges: pl.DataFrame) -> pl.DataFrame:
    """The erasures, and one for each visitor who had been merged into an erased user."""
    while True:
        reached = merges.select("time", "visitor_digest", erased=erasure_time(erasures)).filter(
            pl.col("erased") >= pl.col("time"),
            pl.col("erased") > erasure_time(erasures, "visitor_digest"),
        )
        if reached.is_empty():
            return _latest(erasures)
        erasures = pl.concat(
            [erasures, reached.select(user_digest="visitor_digest", erased="erased")]
        )


def drop_erased(events: pl.DataFrame, erasures: pl.DataFrame) -> pl.DataFrame:
    if erasures.is_empty():
        return events
    times = dict(_latest(erasures).iter_rows())
    erased = {
        user: time for user in events["user"].unique() if (time := times.get(user_digest(user)))
    }
    if not erased:
        return events
    return events.filter(pl.col("seen") > pl.col("user").replace_strict(erased, default=-1))


def apply_merges(events: pl.DataFrame, merges: pl.DataFrame) -> pl.DataFrame:
    """Send each event along its user's next merge, then that user's next one, and so on."""
    if merges.is_empty():
        return events
    merges = merges.sort("time", maintain_order=True)
    owners: list[str] = []
    onward: dict[str, str] = {}
    for visitor, user in merges.select("visitor", "user").reverse().iter_rows():
        onward[visitor] = onward.get(user, user)
        owners.append(onward[visitor])
    moves = merges.select(user="visitor", seen="time", owner=pl.Series(owners[::-1]))
    moved = (
        events.select("user", "seen")
        .with_row_index()
        .join(moves, on="user", how="semi")
        .sort("seen")
        .join_asof(moves, on="seen", by="user", strategy="forward", check_sortedness=False)
        .drop_nulls("owner")
        .sort("index")
    )
    return events.with_columns(events["user"].clone().scatter(moved["index"], moved["owner"]))


def _latest(erasures: pl.DataFrame) -> pl.DataFrame:
    return erasures.group_by("user_digest").max()
