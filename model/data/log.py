"""Reading event logs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Log:
    events: pl.DataFrame

    def describe(self) -> str:
        return f"{self.events.height:,} events"

    def summary(self) -> dict[str, Any]:
        return {"rows": self.events.height}


def read_log(
    sources: Sequence[str | Path],
    *,
    columns: str | None = None,
    behaviors: str | None = None,
    erased: Mapping[str, int] | None = None,
) -> Log:
    table = pl.concat(
        pl.read_parquet(path) if Path(path).suffix == ".parquet" else pl.read_csv(path)
        for path in sources
    )
    events = table.select(
        pl.col("user", "item", "behavior").cast(pl.String),
        time=pl.col("timestamp").cast(pl.Int64) * 1_000_000,
        **{
            name: (pl.col(name) if name in table.columns else pl.lit(None)).cast(pl.String)
            for name in ("category", "id", "recommendation_id")
        },
    )
    events = events.unique(["user", "item", "behavior", "time"], keep="first", maintain_order=True)
    return Log(events.sort("time", maintain_order=True))
