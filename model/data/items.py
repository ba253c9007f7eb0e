"""Reading item files."""

from pathlib import Path
from typing import cast

import polars as pl

from bitrec.model.runtime.requests import ItemUpdate


def read_items(path: str | Path) -> dict[str, ItemUpdate]:
    table = pl.read_parquet(path) if Path(path).suffix == ".parquet" else pl.read_csv(path)
    return {str(row.pop("item")): cast(ItemUpdate, row) for row in table.iter_rows(named=True)}
