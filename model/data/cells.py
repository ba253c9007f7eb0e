"""Cells as text, and the bookkeeping of rows that cannot be used."""

from dataclasses import dataclass, field

import polars as pl

from bitrec.model.data.names import MISSING
from bitrec.model.data.table import FLAW, LINE, Table
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.events import MAX_ID_BYTES

_FEW, _FEW_SHARE = 5, 0.001  # a file may lose this many rows, or this share of them
_SHOWN = 5  # rows for each reason
_ROUNDED = r"^-?[0-9]([.,][0-9]+)?[eE]\+[0-9]+$"


def as_text(column: pl.Series) -> pl.Series:
    """Whole numbers become their digits, and the usual words for no value become null."""
    if column.dtype.is_float():
        # Past this, a float has lost digits. Its exponent form is refused as an id.
        exact = 2.0 ** (53 if column.dtype == pl.Float64 else 24)
        value = pl.first().cast(pl.Float64)
        size = value.abs().log10().floor()
        column = (
            column.to_frame()
            .select(
                pl.when(value.is_finite() & (value.abs() >= exact))
                .then(
                    pl.format(
                        "{}e+{}", (value / 10**size).round(6), size.cast(pl.Int32, strict=False)
                    )
                )
                .when(value.is_finite())
                .then(value.cast(pl.String).str.strip_suffix(".0"))
            )
            .to_series()
        )
    text = column.cast(pl.String)
    if column.dtype.is_numeric():
        return text
    words = "|".join(map(pl.escape_regex, MISSING))
    text = text.set(text.str.contains(rf"(?i)^\s*(?:{words})\s*$"), None)
    # A dataframe writes a column of whole numbers with gaps as 7.0, 8.0, ...
    if text.str.ends_with(".0").all() and text.str.contains(r"^[0-9]{1,15}\.0$").all():
        return text.str.strip_suffix(".0")
    return text


@dataclass
class Sieve:
    """Sorts a table's rows. Each row that is left out is counted once, under its first reason."""

    table: Table
    bad: int = 0
    lines: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        flaws = self.table.rows[FLAW]
        self.keep = pl.repeat(True, len(flaws), eager=True)
        for flaw in flaws.drop_nulls().unique(maintain_order=True):
            self.reject(flaws == flaw, flaw)

    @property
    def skipped(self) -> int:
        return len(self.keep) - int(self.keep.sum())

    def leave_out(self, rows: pl.Series, reason: str) -> None:
        """Drop rows that are sound but of no use."""
        if count := len(self._take(rows)):
            self.lines.append(f"left out {count:,}: {reason}")

    def reject(self, rows: pl.Series, reason: str, values: pl.Series | None = None) -> None:
        taken = self._take(rows)
        if taken.is_empty():
            return
        self.bad += len(taken)
        shown = [self.place(at, values) for at in taken.head(_SHOWN)]
        more = ", ..." if len(taken) > _SHOWN else ""
        self.lines.append(f"skipped {len(taken):,}: {reason}: {', '.join(shown)}{more}")

    def check_id(self, text: pl.Series, role: str) -> None:
        self.reject(text.str.len_bytes() > MAX_ID_BYTES, f"{role} over {MAX_ID_BYTES} bytes", text)
        if role != "category":
            reason = f"{role} rounded to a float, so digits are lost; export it as text"
            self.reject(text.str.contains(_ROUNDED), reason, text)

    def place(self, index: int, values: pl.Series | None = None) -> str:
        where = f"{self.table.unit} {self.table.rows[LINE][index]}"
        if values is None:
            return where
        return f"{where} ({str(values[index])[:40]!r})"

    def stop_if_many(self, *, skip_bad_rows: bool) -> None:
        rows = len(self.keep)
        if not skip_bad_rows and self.bad > min(max(_FEW, _FEW_SHARE * rows), rows / 2):
            raise UserError(
                f"{self.table.name}: {self.bad:,} of {rows:,} rows are unusable\n  "
                + "\n  ".join(self.lines)
                + "\nMend them, or go on without them with --skip-bad-rows"
            )

    def _take(self, rows: pl.Series) -> pl.Series:
        rows = rows.fill_null(False) & self.keep
        self.keep &= ~rows
        return rows.arg_true()
