"""Put a model in the live folder, or take the last one back. Workers follow the folder.

Earlier models wait beside it: `bitrec-model.history/000007-NAME` was live before `000008-NAME`.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from bitrec.model.runtime import folder
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.folder import Manifest
from bitrec.model.runtime.recommender import Recommender

KEPT = 5
WITHDRAWN = "withdrawn"  # the model that the last rollback took out


def history_of(live: Path) -> Path:
    live = live.resolve()
    return live.with_name(f"{live.name}.history")


def publish(new: Path, live: Path) -> Manifest:
    """Make a copy of `new` the live model, unless it fails to load and answer."""
    manifest = _tried(new)
    folder.check_replaceable(live)
    history = history_of(live)
    history.mkdir(parents=True, exist_ok=True)
    with FileLock(history / "lock"):
        outgoing = _intact(live)
        if outgoing == manifest:
            return manifest
        if outgoing:
            last = max((int(path.name[:6]) for path in _earlier(history)), default=0)
            _copy(live, history / f"{last + 1:06}-{outgoing.name}")
        _copy(new, live)
        for path in _earlier(history)[:-KEPT]:
            shutil.rmtree(path)
    return manifest


def rollback(live: Path) -> Manifest:
    """Go back one `publish`. Calling it again goes back further."""
    history = history_of(live)
    nothing = UserError(f"no earlier model is kept in {history}; `bitrec publish` keeps them")
    if not history.is_dir():
        raise nothing
    with FileLock(history / "lock"):
        outgoing = _intact(live)
        # A publish that was cut short may have kept the model that is still live.
        earlier = [p for p in _earlier(history) if not outgoing or p.name[7:] != outgoing.name]
        if not earlier:
            raise nothing
        manifest = _tried(earlier[-1])
        if outgoing:
            _copy(live, history / WITHDRAWN)
        _copy(earlier[-1], live)
        for path in _earlier(history):
            if path >= earlier[-1]:
                shutil.rmtree(path)
    return manifest


def _tried(model: Path) -> Manifest:
    return Recommender.load(model, device="cpu").manifest


def _intact(model: Path) -> Manifest | None:
    with suppress(UserError):
        return folder.verify(model)
    return None


def _earlier(history: Path) -> list[Path]:
    return sorted(history.glob("[0-9]" * 6 + "-*"))


def _copy(source: Path, target: Path) -> None:
    own = {folder.MANIFEST, *folder.read_manifest(source).files}
    with folder.staged(target) as draft:
        for path in source.iterdir():
            if path.name in own:
                shutil.copyfile(path, draft / path.name)
        folder.verify(draft)
