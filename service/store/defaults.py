"""The store's defaults, apart from its code so that `--help` imports no Redis client."""

from pathlib import Path

DEFAULT_FOLDER = Path(".bitrec")
HISTORY_LENGTH = 100
HISTORY_DAYS = 180
MAX_BACKLOG = 2_000_000
ARCHIVE_INTERVAL = 5.0
