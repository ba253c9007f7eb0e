"""From the files, folders and globs that a user names to the files and archives to read."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bitrec.model.data.archive import MARKER
from bitrec.model.data.files import is_hidden, looks_like_data
from bitrec.model.runtime.errors import UserError


@dataclass
class Sources:
    files: list[Path] = field(default_factory=list)
    # For each archive, the days asked for. "*" is all of them.
    archives: dict[Path, set[str]] = field(default_factory=dict)
    passed_over: list[Path] = field(default_factory=list)


def find_sources(names: Sequence[str | Path]) -> Sources:
    """Sources in the order given, and by name within a folder or a glob. Each is listed once."""
    found = Sources()
    seen: set[Path] = set()

    def visit(path: Path, *, named: bool) -> None:
        if (real := path.resolve()) in seen:
            return
        seen.add(real)
        root = next((it for it in (real, *real.parents[:2]) if (it / MARKER).is_file()), None)
        if root and not (real.parent == root and real.is_file() and real.name != MARKER):
            found.archives.setdefault(root, set()).add((*real.relative_to(root).parts, "*")[0])
        elif path.is_dir():
            for child in sorted(path.iterdir()):
                if not is_hidden(Path(child.name)):
                    visit(child, named=False)
        elif named or looks_like_data(path):
            found.files.append(path)
        else:
            found.passed_over.append(path)
            seen.remove(real)  # it may yet be named

    for name in names:
        path = Path(name).expanduser()
        paths = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not paths or not str(name):
            raise UserError(f"no such file or folder: {str(name)!r}")
        for match in paths:
            visit(Path(match), named=True)
    if not found.files and not found.archives:
        raise UserError(
            f"no CSV, TSV, Parquet or JSON Lines file in {', '.join(map(str, names))}; "
            "name the log files themselves"
        )
    return found
