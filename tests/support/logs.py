"""Small logs whose right answers are known, shaped as `Log.events`."""

import polars as pl

from bitrec.model.runtime.events import MINUTE, SECOND

START = 1_700_000_000 * SECOND


def log_of(rows):
    schema = {"user": pl.String, "item": pl.String, "behavior": pl.String, "time": pl.Int64}
    events = pl.DataFrame(rows, schema, orient="row").sort("time", maintain_order=True)
    return events.with_columns(category=pl.lit(None, pl.String))


def cycles(users=200, step=MINUTE):
    """Half of the users walk round a0 to a5, and half round b0 to b5."""
    return log_of(
        [
            (
                f"u{user}",
                f"{'ab'[user % 2]}{(user // 2 + n) % 6}",
                "view",
                START + (user + n) * step,
            )
            for user in range(users)
            for n in range(8)
        ]
    )
