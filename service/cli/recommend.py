"""`bitrec recommend`: lists for all of a log's users, as a file."""

from pathlib import Path
from typing import Annotated

import typer

from bitrec.model.runtime.errors import UserError
from bitrec.service.cli import data
from bitrec.service.cli.train import DEFAULT_MODEL, Device, ModelFolder, Where

Many = list[str] | None


def recommend(
    logs: data.Logs,
    out: Annotated[Path, typer.Option(help="A .parquet or .csv file.")] = Path("bitrec-lists.csv"),
    model: ModelFolder = DEFAULT_MODEL,
    k: Annotated[int, typer.Option("--k", "-k", help="Items for each user.")] = 10,
    behavior: Annotated[str | None, typer.Option(help="Aim at this next behavior.")] = None,
    exclude_seen: Annotated[
        Many, typer.Option(help="none, all or a behavior; repeatable. Default: purchases.")
    ] = None,
    category: Annotated[Many, typer.Option(help="Only this category; repeatable.")] = None,
    exclude: Annotated[Many, typer.Option(help="Never this item; repeatable.")] = None,
    max_per_category: int | None = None,
    items: data.ItemsFile = None,
    catalog_only: Annotated[
        bool, typer.Option("--catalog-only", help="Only items of --items or the model's catalogue.")
    ] = False,
    device: Where = Device.auto,
    columns: data.Columns = None,
    behaviors: data.BehaviorNames = None,
    time_format: data.TimeFormat = None,
    skip_bad_rows: data.SkipBadRows = False,
    archive: data.ArchiveFolder = data.DEFAULT_ARCHIVE,
) -> None:
    """Write a list for each user of a log, one row an item, for an e-mail campaign."""
    from bitrec.model.runtime.recommender import Recommender
    from bitrec.model.runtime.requests import Options
    from bitrec.model.training.campaign import SUFFIXES, write_lists

    if out.suffix.lower() not in SUFFIXES:
        raise UserError(f"--out {out}: end the name in {' or '.join(SUFFIXES)}")
    data.check_not_read(out, *logs, items)
    recommender = Recommender.load(model, device, catalog_only=catalog_only)
    options = Options.of(
        recommender.behaviors,
        k,
        behavior,
        exclude_seen,
        category or (),
        exclude or (),
        max_per_category,
    )
    recommender.catalog.update(data.load_items(items, skip_bad_rows))
    events = data.load_log(logs, columns, behaviors, time_format, skip_bad_rows, archive).events
    print(f"Wrote lists for {write_lists(recommender, events, options, out):,} users to {out}")
