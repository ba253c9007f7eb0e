"""The serving benchmark as one picture: a row for each measure, a column for each catalogue."""

from pathlib import Path

from matplotlib.figure import Figure

MEASURES = {
    "throughput": "Answers a second\n(more is better)",
    "alone_p50_ms": "One client's p50, ms",
    "p50_ms": "p50 at a fixed rate, ms",
    "p99_ms": "p99 at a fixed rate, ms",
}
NAMES = {"bitrec": "BITRec", "fastapi": "FastAPI", "mosec": "mosec", "litserve": "LitServe"}


def plot(rows: list[dict], path: Path) -> None:
    sizes = list(dict.fromkeys(row["size"] for row in rows))
    systems = list(dict.fromkeys(row["system"] for row in rows))
    figure = Figure(figsize=(1.5 + 2.6 * len(sizes), 6), layout="constrained")
    grid = figure.subplots(len(MEASURES), len(sizes), sharey=True, squeeze=False)
    for size, column in zip(sizes, grid.T, strict=True):
        own = [row for row in rows if row["size"] == size]
        column[0].set_title(f"{size:,} items\nfixed rate: {own[0]['arrival_rate']:g}/s", size=10)
        for measure, axes in zip(MEASURES, column, strict=True):
            values = [row[measure] for row in own]
            bars = axes.barh(
                [systems.index(row["system"]) for row in own],
                [value or 0 for value in values],
                color=["#2563eb" if row["system"] == "bitrec" else "#9ca3af" for row in own],
            )
            axes.bar_label(bars, [label(value) for value in values], padding=3, size=9)
            axes.set(xticks=[], xmargin=0.3)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
    for axes, title in zip(grid[:, 0], MEASURES.values(), strict=True):
        axes.set_ylabel(title, size=8)
        axes.set_yticks(range(len(systems)), [NAMES[system] for system in systems])
        axes.set_ylim(len(systems) - 0.5, -0.5)
    figure.savefig(path, dpi=110)


def label(value: float | None) -> str:
    return "failed" if value is None else f"{value:,.{0 if value >= 100 else 1}f}"
