"""Commands that make models: train, export and retrain."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from bitrec.model.nets.config import Settings, config_of
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.requests import ItemUpdate
from bitrec.service.cli import data

if TYPE_CHECKING:
    import polars as pl

    from bitrec.model.runtime.folder import Manifest

DEFAULT_MODEL = Path("bitrec-model")


class Arch(StrEnum):
    bitrec = "bitrec"
    sasrec = "sasrec"
    gnmr = "gnmr"


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


Dim = Annotated[
    int | None,
    typer.Option(min=4, max=1024, help="The width, an even number. Default: 64; gnmr 16."),
]
Epochs = Annotated[int, typer.Option(min=1, help="The most epochs; validation may stop it sooner.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1)]
ModelFolder = Annotated[
    Path, typer.Option("--model", envvar="BITREC_MODEL", metavar="DIR", help="The model folder.")
]
Where = Annotated[Device, typer.Option("--device", help="auto takes a GPU where there is one.")]


@contextmanager
def needs_training_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(f'this command needs {error.name}: pip install ".[train]"') from None


def train(
    logs: data.Logs,
    out: Annotated[Path, typer.Option(help="The model folder to write.")] = DEFAULT_MODEL,
    items: data.ItemsFile = None,
    arch: Arch = Arch.bitrec,
    dim: Dim = None,
    max_len: Annotated[
        int | None,
        typer.Option(min=2, max=512, help="Events that it reads. Default: 50; gnmr 100."),
    ] = None,
    epochs: Epochs = Settings.epochs,
    seed: Seed = 0,
    device: Where = Device.auto,
    high: Annotated[
        str | None, typer.Option(help="The high-intensity behaviors, as in cart,purchase.")
    ] = None,
    columns: data.Columns = None,
    behaviors: data.BehaviorNames = None,
    time_format: data.TimeFormat = None,
    skip_bad_rows: data.SkipBadRows = False,
    archive: data.ArchiveFolder = data.DEFAULT_ARCHIVE,
) -> None:
    """Train on event logs, and leave a folder that can be served."""
    from bitrec.model.runtime.folder import check_replaceable

    check_replaceable(out)
    config = config_of(arch, dim=dim, max_len=max_len)
    named = None if high is None else tuple(name for name in high.split(",") if name.strip())
    catalog = data.load_items(items, skip_bad_rows)
    events = data.load_log(logs, columns, behaviors, time_format, skip_bad_rows, archive).events
    if manifest := train_folder(
        events, catalog, out, Settings(arch, config, epochs, seed, named), device
    ):
        print(f"Wrote model {manifest.name} to {out}")


def train_folder(
    events: "pl.DataFrame",
    catalog: Mapping[str, ItemUpdate],
    out: Path,
    settings: Settings = Settings(),
    device: str = "auto",
) -> "Manifest | None":
    """Train on `Log.events` and export. Under torchrun, only the first process writes."""
    with needs_training_extra():
        import rich

        from bitrec.export.to_onnx import write_folder
        from bitrec.model.training import pipeline, report
        from bitrec.model.training.team import Team

    if (trained := pipeline.train(events, catalog, settings, Team(device))) is None:
        return None
    model, scores = trained
    manifest = write_folder(model, out, report.report_files(scores, model))
    rich.print(report.table(scores) if scores else "No report: the newest events hold no target.")
    return manifest


def export(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = DEFAULT_MODEL,
    index: Annotated[
        Literal["auto", "always", "never"], typer.Option(help="auto indexes a large catalogue.")
    ] = "auto",
) -> None:
    """Export a folder's checkpoint again, and check ONNX against PyTorch."""
    with needs_training_extra():
        from bitrec.export.to_onnx import export_again

    export_again(folder, index)


def retrain(
    logs: Annotated[
        list[str] | None, typer.Argument(metavar="[LOG]...", help="Default: the archive.")
    ] = None,
    model: ModelFolder = DEFAULT_MODEL,
    items: data.ItemsFile = None,
    epochs: Epochs = 3,
    seed: Seed = 0,
    device: Where = Device.auto,
    columns: data.Columns = None,
    behaviors: data.BehaviorNames = None,
    time_format: data.TimeFormat = None,
    skip_bad_rows: data.SkipBadRows = False,
    archive: data.ArchiveFolder = data.DEFAULT_ARCHIVE,
) -> None:
    """Train on from the live model, and publish the result if it is no worse."""
    with needs_training_extra():
        from bitrec.export.to_onnx import write_folder
        from bitrec.model.training import report, retraining
        from bitrec.model.training.model import Model
        from bitrec.model.training.team import Team
        from bitrec.service.release import publish

    live, catalog = Model.load(model), data.load_items(items, skip_bad_rows)
    log = data.load_log(logs or [archive], columns, behaviors, time_format, skip_bad_rows, archive)
    verdict = retraining.retrain(live, log.events, catalog, epochs, seed, Team(device))
    if verdict is None:
        return
    if not (verdict.passed and verdict.candidate):
        print(f"Kept model {live.manifest.name}: {verdict.reason}.")
        return
    candidate, scores = verdict.candidate
    with TemporaryDirectory(dir=model.resolve().parent, prefix=".retrain-") as folder:
        write_folder(candidate, Path(folder, "model"), report.report_files(scores, candidate))
        print(f"Published model {publish(Path(folder, 'model'), model).name}: {verdict.reason}.")
