"""Commands that judge models: evaluate and ablate."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bitrec.model.nets.config import Settings, config_of
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import format_time
from bitrec.service.cli import data
from bitrec.service.cli.train import (
    DEFAULT_MODEL,
    Arch,
    Device,
    Dim,
    Epochs,
    ModelFolder,
    Seed,
    Where,
    needs_training_extra,
)


class SplitName(StrEnum):
    time = "time"
    leave_one_out = "leave-one-out"
    sampled = "sampled"


def evaluate(
    logs: data.Logs,
    model: ModelFolder = DEFAULT_MODEL,
    split: Annotated[
        SplitName,
        typer.Option(help="All but time train an encoder like the model's afresh, as papers do."),
    ] = SplitName.time,
    out: Annotated[Path, typer.Option(help="The report: .html or .json.")] = Path(
        "bitrec-report.html"
    ),
    seed: Seed = 0,
    device: Where = Device.auto,
    columns: data.Columns = None,
    behaviors: data.BehaviorNames = None,
    time_format: data.TimeFormat = None,
    skip_bad_rows: data.SkipBadRows = False,
    archive: data.ArchiveFolder = data.DEFAULT_ARCHIVE,
) -> None:
    """Score a model beside the baselines, on events that it has not seen."""
    with needs_training_extra():
        import rich

        from bitrec.model.runtime.folder import REPORT
        from bitrec.model.runtime.recommender import Recommender
        from bitrec.model.training import evaluation, report
        from bitrec.model.training.experiments import Split
        from bitrec.model.training.model import Model
        from bitrec.model.training.team import Team
        from bitrec.model.training.timeline import Timeline

    if out.suffix not in (".html", ".json"):
        raise UserError(f"--out {out}: end the name in .html or .json")
    data.check_not_read(out, *logs)
    trained = Model.load(model)
    manifest = trained.manifest
    events = data.load_log(logs, columns, behaviors, time_format, skip_bad_rows, archive).events
    if split != SplitName.time:
        settings = Settings(manifest.arch, config_of(manifest.arch, **manifest.network), seed=seed)
        trained, scores = Split.of(events, split).run(settings, Team(device))
    else:
        timeline, served = Timeline.of(events), Recommender.load(model, device)
        found = evaluation.evaluate(served, timeline, timeline.after(manifest.cutoff), seed=seed)
        if found is None:
            unseen = (
                f"The log has no target after {format_time(manifest.cutoff)}, up to which the "
                "model was trained. Add later events to score it afresh"
            )
            if REPORT not in manifest.files:
                raise UserError(unseen)
            print(f"{unseen}. This is its report from training, on events held back then.")
            found = evaluation.Report.model_validate_json((model / REPORT).read_bytes())
        scores = found
    rich.print(report.table(scores))
    text = (
        report.page(scores, trained) if out.suffix == ".html" else scores.model_dump_json(indent=1)
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text, encoding="utf-8")
    print(f"Wrote {out}")


def ablate(
    logs: data.Logs,
    out: Annotated[Path, typer.Option(help="Every run's figures.")] = Path("bitrec-ablations.csv"),
    seeds: Annotated[int, typer.Option(min=1)] = 3,
    only: Annotated[list[str] | None, typer.Option(help="A variant to run; repeatable.")] = None,
    split: SplitName = SplitName.leave_one_out,
    arch: Arch = Arch.bitrec,
    dim: Dim = None,
    epochs: Epochs = Settings.epochs,
    device: Where = Device.auto,
    columns: data.Columns = None,
    behaviors: data.BehaviorNames = None,
    time_format: data.TimeFormat = None,
    skip_bad_rows: data.SkipBadRows = False,
    archive: data.ArchiveFolder = data.DEFAULT_ARCHIVE,
) -> None:
    """Run a paper's ablations and history lengths with several seeds, without the blend."""
    with needs_training_extra():
        import polars as pl
        import rich
        from rich import box
        from rich.table import Table

        from bitrec.model.training import experiments
        from bitrec.model.training.progress import console
        from bitrec.model.training.team import Team

    data.check_not_read(out, *logs)
    events = data.load_log(logs, columns, behaviors, time_format, skip_bad_rows, archive).events
    base, rows = Settings(arch, config_of(arch, dim=dim), epochs), []
    out.parent.mkdir(parents=True, exist_ok=True)
    for row in experiments.ablate(
        experiments.Split.of(events, split), base, seeds, only or (), Team(device)
    ):
        console.print(f"{row['variant']}, seed {row['seed']}: NDCG@10 {row['NDCG@10']:.4f}")
        rows.append(row)
        pl.DataFrame(rows).write_csv(out)  # after each run, so that a stop loses one at most
    spread = pl.col("NDCG@10").std().alias("NDCG@10 sd")
    means = (
        pl.DataFrame(rows)
        .group_by("variant", maintain_order=True)
        .agg(pl.exclude("seed").mean(), spread)
    )
    table = Table(*means.columns, box=box.SIMPLE)
    for variant, *figures in means.iter_rows():
        table.add_row(variant, *("" if value is None else f"{value:.4f}" for value in figures))
    rich.print(table)
    print(f"Wrote {out}")
