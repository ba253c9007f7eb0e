"""Commands that fill Redis and drain it."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

import typer

from bitrec.model.runtime.errors import UserError
from bitrec.service.cli.data import (
    DEFAULT_ARCHIVE,
    ArchiveFolder,
    BehaviorNames,
    Columns,
    ItemsFile,
    SkipBadRows,
    TimeFormat,
    load_items,
    load_log,
)
from bitrec.service.store.defaults import (
    ARCHIVE_INTERVAL,
    DEFAULT_FOLDER,
    HISTORY_DAYS,
    HISTORY_LENGTH,
    MAX_BACKLOG,
)

_DEFAULT_MODEL = Path("bitrec-model")

RedisUrl = Annotated[
    str | None,
    typer.Option(
        "--redis", envvar="BITREC_REDIS", metavar="URL", help="Default: a private Redis in --data."
    ),
]
DataFolder = Annotated[
    Path,
    typer.Option("--data", envvar="BITREC_DATA", help="Where the private Redis keeps its data."),
]


def import_(
    logs: Annotated[
        list[str] | None, typer.Argument(metavar="[LOG]...", help="Files, folders or globs.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            envvar="BITREC_MODEL",
            metavar="DIR",
            help="The model whose behaviour names apply. Default: bitrec-model, if it exists.",
        ),
    ] = None,
    redis: RedisUrl = None,
    items: ItemsFile = None,
    columns: Columns = None,
    behaviors: BehaviorNames = None,
    time_format: TimeFormat = None,
    skip_bad_rows: SkipBadRows = False,
    data: DataFolder = DEFAULT_FOLDER,
    archive: ArchiveFolder = DEFAULT_ARCHIVE,
    auto_archive: Annotated[
        bool,
        typer.Option(
            envvar="BITREC_AUTO_ARCHIVE", help="Turn it off where `bitrec archive` is running."
        ),
    ] = True,
    history_length: Annotated[
        int, typer.Option(envvar="BITREC_HISTORY_LENGTH", min=1, help="As given to `serve`.")
    ] = HISTORY_LENGTH,
    history_days: Annotated[
        int, typer.Option(envvar="BITREC_HISTORY_DAYS", min=1, help="As given to `serve`.")
    ] = HISTORY_DAYS,
    max_backlog: Annotated[
        int, typer.Option(envvar="BITREC_MAX_BACKLOG", min=1, help="As given to `serve`.")
    ] = MAX_BACKLOG,
) -> None:
    """Load past events, and a catalogue, as if they had been posted. Safe to run twice."""
    from rich.console import Console
    from rich.progress import Progress

    from bitrec.service.store.importer import import_log
    from bitrec.service.store.private import redis_url
    from bitrec.service.store.store import Outcome

    if not logs and not items:
        raise UserError("nothing to import; give a LOG, --items FILE or both")
    if model is None and _DEFAULT_MODEL.exists():
        model = _DEFAULT_MODEL
    catalog = load_items(items, skip_bad_rows)
    events = None
    if logs:
        events = load_log(logs, columns, behaviors, time_format, skip_bad_rows, archive).events

    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with redis_url(redis, data) as url, bar:
        task = bar.add_task("Importing", total=None if events is None else events.height)
        tally = import_log(
            url,
            events,
            catalog,
            model=model,
            archive=archive if auto_archive else None,
            history_length=history_length,
            history_days=history_days,
            max_backlog=max_backlog,
            progress=lambda count: bar.advance(task, count),
        )
    if items:
        print(f"Imported {len(catalog):,} items.")
    if events is not None:
        left_out = {
            Outcome.DUPLICATE: "were already there",
            Outcome.LATE: "are older than a full history, and only archived",
            Outcome.ERASED: "belong to erased users, and were dropped",
        }
        notes = [f"; {tally[kind]:,} {note}" for kind, note in left_out.items() if tally[kind]]
        print(f"Imported {tally[Outcome.STORED]:,} events{''.join(notes)}.")


def archive(
    redis: RedisUrl = None,
    archive: ArchiveFolder = DEFAULT_ARCHIVE,
    data: DataFolder = DEFAULT_FOLDER,
    once: Annotated[bool, typer.Option("--once", help="Archive what waits, then exit.")] = False,
    interval: Annotated[
        float, typer.Option(min=0.01, help="Seconds between rounds.")
    ] = ARCHIVE_INTERVAL,
) -> None:
    """Move accepted events from Redis into dated Parquet files, until stopped."""
    from bitrec.model.data.archive import Archive
    from bitrec.service.logs import configure
    from bitrec.service.store.archiver import TIMEOUT, Archiver, stop_on_signals
    from bitrec.service.store.private import redis_url
    from bitrec.service.store.store import Store

    async def run(url: str) -> None:
        async with Store(url, timeout=TIMEOUT) as store:
            archiver = Archiver(store, archive)
            if once:
                print(f"Archived {await archiver.drain():,} entries into {archive}.")
                await archiver.release()
            else:
                stop = stop_on_signals()
                print(f"Archiving into {archive}. Ctrl-C stops.", file=sys.stderr)
                await archiver.run(stop, interval)

    Archive(archive)  # refuses a folder that holds something else
    configure("info", ())
    with redis_url(redis, data) as url:
        asyncio.run(run(url))
