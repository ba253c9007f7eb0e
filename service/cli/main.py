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


@app.callback()
def _group() -> None:
    pass


app.command()(demo.demo)
app.command()(data.inspect)
app.command()(data.simulate)
app.command()(train.train)
app.command()(train.export)
app.command()(evaluate.evaluate)
app.command()(evaluate.ablate)
app.command()(recommend.recommend)
app.command()(train.retrain)


app.command()(serve.serve)
app.command()(release.publish)
app.command()(release.rollback)


app.command("import")(store.import_)
app.command()(store.archive)


def main() -> None:
    try:
        app()
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
