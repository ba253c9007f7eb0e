"""The `bitrec` command."""

import sys

import typer

from bitrec.model.runtime.errors import UserError
from bitrec.service.cli import data, demo, evaluate, recommend, release, serve, store, train

app = typer.Typer(
    help="Real-time next-item recommendations from your own event log.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


for command in (
    demo.demo,
    data.inspect,
    data.simulate,
    train.train,
    train.export,
    evaluate.evaluate,
    evaluate.ablate,
    recommend.recommend,
    train.retrain,
    serve.serve,
    release.publish,
    release.rollback,
    store.import_,
    store.archive,
):
    app.command(command.__name__.rstrip("_"))(command)


def main() -> None:
    try:
        app()
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
