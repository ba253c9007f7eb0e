"""Commands on logs, and the reading options that every command with a LOG shares."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from bitrec.model.data.log import Log

DEFAULT_ARCHIVE = Path(".bitrec/archive")
Logs = Annotated[list[str], typer.Argument(metavar="LOG...")]
Columns = Annotated[str | None, typer.Option("--columns")]
BehaviorNames = Annotated[str | None, typer.Option("--behaviors")]
TimeFormat = Annotated[str | None, typer.Option("--time-format")]
SkipBadRows = Annotated[bool, typer.Option("--skip-bad-rows")]
ArchiveFolder = Annotated[Path, typer.Option("--archive", envvar="BITREC_ARCHIVE")]
ItemsFile = Annotated[Path | None, typer.Option("--items")]


def load_log(
    logs: Sequence[str | Path],
    columns: str | None = None,
    behaviors: str | None = None,
    time_format: str | None = None,
    skip_bad_rows: bool = False,
    archive: Path = DEFAULT_ARCHIVE,
    erased: Mapping[str, int] | None = None,
) -> "Log":
    from bitrec.model.data.log import read_log

    log = read_log(logs, columns=columns, behaviors=behaviors, erased=erased)
    print(log.describe(), file=sys.stderr)
    return log
