"""A report as a table for the terminal, and as one self-contained page."""

import io
from importlib.resources import files as package_files

import numpy as np
from jinja2 import Environment
from matplotlib import rc_context
from matplotlib.figure import Figure
from rich.table import Table
from rich.text import Text

from bitrec.model.nets.bitrec import BITRec
from bitrec.model.nets.tre import TREBias
from bitrec.model.runtime.folder import REPORT, REPORT_PAGE
from bitrec.model.training.evaluation import ALL, NEW, REPEAT, Report
from bitrec.model.training.metrics import GAINS
from bitrec.model.training.model import Model
from bitrec.model.training.sampled import SAMPLED

_HEADLINE = "NDCG@10"
_COLOURS = "#4f46e5", "#a5b4fc", "#f59e0b", "#fcd34d", "#10b981", "#ec4899", "#64748b"
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,  # behaviour names are the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}


def table(report: Report) -> Table:
    whole = report.slices[ALL]
    title = f"{whole.targets:,} targets from {report.start[:10]} to {report.end[:10]}"
    parts = [name for name in (REPEAT, NEW) if name in report.slices]
    caption = f"{' and '.join(parts)}: {_HEADLINE} on those targets alone"
    if report.split == SAMPLED:
        caption = f"Among {report.items} sampled items: not comparable with the full catalogue"
    columns = "", *GAINS, *parts, *["cover"] * bool(report.coverage)
    out = Table(*columns, title=title, caption=caption, box=None, padding=(0, 0, 0, 1))
    for system, metrics in whole.systems.items():
        cells = [f"{estimate.mean:.3f}" for estimate in metrics.values()]
        cells[list(GAINS).index(_HEADLINE)] += (
            f"±{(metrics[_HEADLINE].high - metrics[_HEADLINE].low) / 2:.3f}"
        )
        cells += [f"{report.slices[name].systems[system][_HEADLINE].mean:.3f}" for name in parts]
        if report.coverage:
            cells.append(f"{report.coverage[system]:.0%}")
        out.add_row(Text(system), *cells)
    return out


def report_files(report: Report | None, model: Model) -> dict[str, bytes]:
    if report is None:
        return {}
    return {
        REPORT: report.model_dump_json(indent=1).encode(),
        REPORT_PAGE: page(report, model).encode(),
    }


def page(report: Report, model: Model) -> str:
    tre = model.net.tre if isinstance(model.net, BITRec) else None
    with rc_context(_STYLE):  # type: ignore[arg-type]
        plots = {
            "slices": _svg(_slices(report)),
            "epochs": report.epochs and _svg(_epochs(report)),
            "transitions": tre and _svg(_transitions(tre, model.manifest.behaviors)),
        }
    template = package_files(__package__).joinpath("report.html").read_text("utf-8")
    return (
        Environment(autoescape=True)
        .from_string(template)
        .render(
            report=report,
            manifest=model.manifest,
            plots=plots,
            metrics=list(GAINS),
            headline=_HEADLINE,
        )
    )


def _slices(report: Report) -> Figure:
    figure = Figure(figsize=(10, 3.8))
    axes, systems = figure.subplots(), list(report.slices[ALL].systems)
    places, width = np.arange(len(report.slices)), 0.8 / len(systems)
    for n, (system, colour) in enumerate(zip(systems, _COLOURS[-len(systems) :], strict=True)):
        mean, low, high = np.array([s.systems[system][_HEADLINE] for s in report.slices.values()]).T
        errors = np.abs([mean - low, high - mean])
        whiskers = {"elinewidth": 0.6, "ecolor": "#334155"}
        axes.bar(
            places + n * width,
            mean,
            width,
            yerr=errors,
            error_kw=whiskers,
            color=colour,
            label=system,
        )
    labels = [name.replace(": ", "\n").replace(", ", "\n") for name in report.slices]
    axes.set_xticks(places + 0.4 - width / 2, labels)
    axes.set_ylabel(_HEADLINE)
    figure.legend(loc="outside upper center", ncols=len(systems), frameon=False)
    return figure


def _epochs(report: Report) -> Figure:
    figure = Figure(figsize=(4.6, 3.2))
    axes, numbers = figure.subplots(), range(1, len(report.epochs) + 1)
    axes.plot(numbers, [epoch["loss"] for epoch in report.epochs], "o-", color=_COLOURS[0])
    axes.set(xlabel="epoch", ylabel="validation loss")
    axes.locator_params(axis="x", integer=True)
    return figure


def _transitions(tre: TREBias, names: list[str]) -> Figure:
    matrix = tre.transition.detach().numpy()
    figure = Figure(figsize=(4.6, 3.2))
    axes, limit = figure.subplots(), np.abs(matrix).max()
    figure.colorbar(axes.pcolormesh(matrix, cmap="PuOr_r", vmin=-limit, vmax=limit))
    middles = np.arange(len(names)) + 0.5
    axes.set_xticks(middles, names, rotation=30, ha="right")
    axes.set_yticks(middles, names)
    axes.set(xlabel="earlier event", ylabel="current event")
    axes.invert_yaxis()
    return figure


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return text.getvalue()[text.getvalue().index("<svg") :]
