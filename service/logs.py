"""Logs as one JSON object a line, on stderr, with secrets blanked out."""

import json
import logging
from collections.abc import Sequence
from datetime import UTC, datetime

# What a record holds beyond these came in through `extra`.
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class JsonFormatter(logging.Formatter):
    def __init__(self, secrets: Sequence[str]) -> None:
        super().__init__()
        self._secrets = sorted(secrets, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": self._blank(record.getMessage().strip()),
            **{name: self._blank(value) for name, value in fields.items()},
        }
        return json.dumps(line)

    def _blank(self, value: object) -> object:
        if isinstance(value, int | float):
            return value
        text = str(value)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def configure(level: str, secrets: Sequence[str]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(secrets))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("bitrec").setLevel(level.upper())
    logging.getLogger("uvicorn.access").setLevel(logging.INFO)
