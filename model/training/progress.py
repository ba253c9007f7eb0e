"""What training tells the person who waits for it, on stderr."""

from collections.abc import Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

Step = TypeVar("Step")

console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


def track(steps: Iterable[Step], what: str, total: int) -> Iterable[Step]:
    """A bar on a terminal; nothing in a log file."""
    if console.quiet or not console.is_terminal:
        return steps
    return progress.track(steps, what, total, console=console, transient=True)
