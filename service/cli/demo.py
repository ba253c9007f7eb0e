"""`bitrec demo`: the commands that a new user would run, on a simulated shop."""

import os
from pathlib import Path
from typing import Annotated

import typer

from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import format_time, now
from bitrec.service.cli.data import simulate
from bitrec.service.cli.store import import_
from bitrec.service.cli.train import train

_FOLDER = Path("bitrec-demo")
_USERS, _ITEMS, _EVENTS = 1_200, 300, 20_000
_MAX_LEN, _EPOCHS = 20, 4  # less than the defaults, for a short wait

_WELCOME = """
A simulated shop is running, with users u1 to u{users}. Open its console:

  {url}/

Post an event and get the next list, or only ask for a list:

  curl {url}/events -H 'Content-Type: application/json' \
-d '{{"user": "me", "item": "sku-1", "behavior": "view"}}'
  curl '{url}/recommend/u1?k=5&behavior=purchase'

Ctrl-C stops it. Its files are in {folder}/; delete that folder to start afresh.
"""


def demo(
    port: Annotated[
        int | None, typer.Option(help="0 picks a free one.", show_default="8000")
    ] = None,
) -> None:
    """Simulate a small shop, train on it and serve it, all in ./bitrec-demo."""
    # So small a model gains little from threads, and on a busy machine they wait on each other.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

    from bitrec.service.server import listen, serve
    from bitrec.service.settings import Settings
    from bitrec.service.store.private import redis_url

    log, items = _FOLDER / "events.parquet", _FOLDER / "items.parquet"
    model, data, archive = _FOLDER / "model", _FOLDER / "redis", _FOLDER / "archive"
    # BITREC_* variables may describe a real service, which the demo must leave alone.
    settings = Settings.load(
        model=model, data=data, archive=archive, host="127.0.0.1", port=port, log_level="warning"
    ).model_copy(update={"redis": None, "api_key": None, "admin_key": None, "auto_archive": True})

    # A busy port or a missing Redis is better told before training than after.
    listen(settings).close()
    with redis_url(None, data):
        if not _is_intact(model):
            if not items.exists():
                simulate(log, _USERS, _ITEMS, _EVENTS, items_out=items, end=format_time(now()))
            train(
                [str(log)],
                out=model,
                items=items,
                max_len=_MAX_LEN,
                epochs=_EPOCHS,
                archive=archive,
            )
        import_([str(log)], model=model, items=items, data=data, archive=archive)
        serve(settings, _welcome)


def _is_intact(model: Path) -> bool:
    from bitrec.model.runtime.folder import verify

    try:
        verify(model)
    except UserError:
        return False
    return True


def _welcome(url: str) -> None:
    typer.echo(_WELCOME.format(url=url, users=_USERS, folder=_FOLDER))
