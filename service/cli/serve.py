"""`bitrec serve`. A flag that is not given is left to its BITREC_* variable, then its default."""

from pathlib import Path
from typing import Annotated, Any

import typer

_STORAGE, _LIMITS = "Storage", "Limits and logs"


def _flag(text: str, default: str | bool = False, panel: str | None = None) -> Any:
    return typer.Option(help=text, show_default=default, rich_help_panel=panel)


def serve(
    model: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="The model folder.", show_default="bitrec-model"),
    ] = None,
    redis: Annotated[str | None, _flag("Redis URL.", "a private Redis")] = None,
    host: Annotated[str | None, _flag("Any but loopback needs a key.", "127.0.0.1")] = None,
    port: Annotated[int | None, _flag("0 picks a free one.", "8000")] = None,
    workers: Annotated[int | None, _flag("Processes; at most one a core.", "1")] = None,
    device: Annotated[str | None, _flag("auto, cpu or cuda.", "auto")] = None,
    refresh_seconds: Annotated[
        float | None, _flag("How old trends and the catalogue may be; 0 is always current.", "1")
    ] = None,
    catalog_only: Annotated[bool | None, _flag("Recommend only catalogue items.")] = None,
    history_length: Annotated[
        int | None, _flag("Events kept per user, if the model needs no more.", "100", _STORAGE)
    ] = None,
    history_days: Annotated[
        int | None, _flag("Days that a history outlives its last write.", "180", _STORAGE)
    ] = None,
    data: Annotated[Path | None, _flag("The private Redis's folder.", ".bitrec", _STORAGE)] = None,
    archive: Annotated[
        Path | None, _flag("Where events are archived.", ".bitrec/archive", _STORAGE)
    ] = None,
    auto_archive: Annotated[
        bool | None, _flag("Turn off where `bitrec archive` runs.", "on", _STORAGE)
    ] = None,
    max_backlog: Annotated[
        int | None, _flag("Unarchived events at which writes get 503.", "2000000", _STORAGE)
    ] = None,
    max_pending: Annotated[
        int | None, _flag("Requests in hand per route and worker before 503.", "1024", _LIMITS)
    ] = None,
    read_timeout: Annotated[
        float | None, _flag("Seconds without a history before degrading.", "0.18", _LIMITS)
    ] = None,
    write_timeout: Annotated[
        float | None, _flag("Seconds without a write's confirmation before 503.", "3", _LIMITS)
    ] = None,
    model_timeout: Annotated[
        float | None, _flag("Seconds without the model's answer before degrading.", "2", _LIMITS)
    ] = None,
    log_level: Annotated[
        str | None, _flag("debug, info, warning or error.", "info", _LIMITS)
    ] = None,
    access_log: Annotated[bool | None, _flag("Log every request.", "off", _LIMITS)] = None,
) -> None:
    """Serve recommendations over HTTP.

    Every option is also a variable: --refresh-seconds is BITREC_REFRESH_SECONDS, and DIR is
    BITREC_MODEL. The keys are only variables: BITREC_API_KEY and BITREC_ADMIN_KEY.
    """
    flags = dict(locals())

    from bitrec.service import server
    from bitrec.service.settings import Settings

    server.serve(Settings.load(**flags))
