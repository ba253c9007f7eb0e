"""Commands on logs, and the reading options that every command with a LOG shares."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import parse_time
from bitrec.model.runtime.requests import ItemUpdate

if TYPE_CHECKING:
    from bitrec.model.data.log import Log

DEFAULT_ARCHIVE = Path(".bitrec/archive")
_PANEL = "Reading logs"
_WRITERS = {".parquet": "write_parquet", ".csv": "write_csv", ".jsonl": "write_ndjson"}

Logs = Annotated[
    list[str],
    typer.Argument(
        metavar="LOG...",
        help="Files, folders or globs: CSV, TSV, Parquet, JSON Lines or an archive.",
    ),
]
Columns = Annotated[
    str | None,
    typer.Option(
        "--columns",
        help="Which column is which, as in user=buyer,item=ean. For files with no header, the "
        "roles in order, as in user,item,-,timestamp.",
        rich_help_panel=_PANEL,
    ),
]
BehaviorNames = Annotated[
    str | None,
    typer.Option(
        "--behaviors",
        help="Rename behaviors, as in 1=view,2=purchase. OLD= leaves one out. A lone name is the "
        "behavior of files that have no such column (default: view).",
        rich_help_panel=_PANEL,
    ),
]
TimeFormat = Annotated[
    str | None,
    typer.Option(
        "--time-format",
        help="day-first, month-first, year-first, excel (serial days) or a strftime pattern.",
        rich_help_panel=_PANEL,
    ),
]
SkipBadRows = Annotated[
    bool,
    typer.Option(
        "--skip-bad-rows", help="Go on however many rows are unusable.", rich_help_panel=_PANEL
    ),
]
ArchiveFolder = Annotated[
    Path,
    typer.Option(
        "--archive",
        envvar="BITREC_ARCHIVE",
        help="The service's archive. If it exists, its merges and erasures apply to every log.",
        rich_help_panel=_PANEL,
    ),
]
ItemsFile = Annotated[
    Path | None,
    typer.Option(
        "--items", help="A catalogue: item, and any of category, title, url, image and available."
    ),
]


def check_not_read(out: Path, *sources: str | Path | None) -> None:
    if any(out.resolve() == Path(source).resolve() for source in sources if source):
        raise UserError(f"--out {out} is one of the files to read; name another")


def load_log(
    logs: Sequence[str | Path],
    columns: str | None = None,
    behaviors: str | None = None,
    time_format: str | None = None,
    skip_bad_rows: bool = False,
    archive: Path = DEFAULT_ARCHIVE,
    erased: Mapping[str, int] | None = None,
) -> "Log":
    """Read logs and say on stderr what was understood."""
    from bitrec.model.data.log import read_log

    log = read_log(
        logs,
        columns=columns,
        behaviors=behaviors,
        time_format=time_format,
        skip_bad_rows=skip_bad_rows,
        archive=archive,
        erased=erased,
    )
    _say(log.describe())
    return log


def load_items(path: Path | None, skip_bad_rows: bool = False) -> dict[str, ItemUpdate]:
    """Read the file of `--items`, if any, and say on stderr what was understood."""
    from bitrec.model.data.items import read_items

    return read_items(path, skip_bad_rows=skip_bad_rows, report=_say) if path else {}


def inspect(
    logs: Logs,
    as_json: Annotated[bool, typer.Option("--json", help="Print the counts as JSON.")] = False,
    items: ItemsFile = None,
    columns: Columns = None,
    behaviors: BehaviorNames = None,
    time_format: TimeFormat = None,
    skip_bad_rows: SkipBadRows = False,
    archive: ArchiveFolder = DEFAULT_ARCHIVE,
) -> None:
    """Say what is in a log, as train and import would read it."""
    # The description is the result, unless stdout is kept for the JSON.
    with redirect_stderr(sys.stderr if as_json else sys.stdout):
        log = load_log(logs, columns, behaviors, time_format, skip_bad_rows, archive)
        if catalog := load_items(items, skip_bad_rows):
            logged = log.events["item"].unique()
            found = sum(item in catalog for item in logged)
            _say(f"{found:,} of the log's {len(logged):,} items are in the item file")
    if as_json:
        print(json.dumps(log.summary(), indent=2))


def simulate(
    out: Annotated[Path, typer.Option(help="The log to write: .parquet, .csv or .jsonl.")],
    users: Annotated[int, typer.Option(min=1, max=100_000_000)] = 2_000,
    items: Annotated[int, typer.Option(min=1, max=100_000_000)] = 500,
    events: Annotated[int, typer.Option(min=1, max=200_000_000)] = 50_000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    items_out: Annotated[Path | None, typer.Option(help="Also write the catalogue.")] = None,
    end: Annotated[str, typer.Option(help="When the log's 60 days end.")] = "2026-01-01",
) -> None:
    """Write the log of a simulated shop."""
    from bitrec.model.data.simulate import simulate as simulate_shop

    paths = [path for path in (out, items_out) if path]
    for path in paths:
        if path.suffix.lower() not in _WRITERS:
            raise UserError(f"{path}: end the name in one of {', '.join(_WRITERS)}")
    if items_out and items_out.resolve() == out.resolve():
        raise UserError("--out and --items-out are the same file; name two")
    shop = simulate_shop(users, items, events, seed, end=parse_time(end))
    for path, table, what in zip(paths, shop, ("events", "items"), strict=False):
        path.parent.mkdir(parents=True, exist_ok=True)
        getattr(table, _WRITERS[path.suffix.lower()])(path)
        print(f"Wrote {table.height:,} simulated {what} to {path}")


def _say(text: str) -> None:
    typer.echo(text, err=True)
