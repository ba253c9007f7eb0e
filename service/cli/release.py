"""`bitrec publish` and `bitrec rollback`."""

from pathlib import Path
from typing import Annotated

import typer

LiveFolder = Annotated[
    Path, typer.Option(metavar="DIR", envvar="BITREC_MODEL", help="The folder that is served.")
]


def publish(
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The model folder to put live.")],
    model: LiveFolder = Path("bitrec-model"),
) -> None:
    """Check a model and switch every worker to it, with no restart."""
    from bitrec.service import release

    manifest = release.publish(new, model)
    print(f"{model} now holds {manifest.name}; workers switch once they have warmed it up.")


def rollback(model: LiveFolder = Path("bitrec-model")) -> None:
    """Switch every worker back to the model from before the last publish."""
    from bitrec.service import release

    manifest = release.rollback(model)
    print(f"{model} holds {manifest.name} again; workers switch once they have warmed it up.")
    if (withdrawn := release.history_of(model) / release.WITHDRAWN).exists():
        print(f"The model that it replaced is in {withdrawn}.")
