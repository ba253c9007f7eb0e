"""The service's options. Each is also an environment variable: `port` is BITREC_PORT."""

import re
from pathlib import Path
from typing import Literal, Self
from urllib.parse import unquote

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, SettingsConfigDict

from bitrec.model.runtime.errors import UserError
from bitrec.service.store.defaults import DEFAULT_FOLDER, HISTORY_DAYS, HISTORY_LENGTH, MAX_BACKLOG

_LONGEST_POLL = 10
_PASSWORDS = re.compile(r"(?<=:)(?!//).+(?=@)|(?<=password=)[^&]+")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="BITREC_", env_ignore_empty=True, allow_inf_nan=False, frozen=True
    )

    model: Path = Path("bitrec-model")
    redis: str | None = Field(None, repr=False)
    data: Path = DEFAULT_FOLDER
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=256)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    refresh_seconds: float = Field(1, ge=0)
    catalog_only: bool = False
    history_length: int = Field(HISTORY_LENGTH, ge=1, le=10_000)
    history_days: int = Field(HISTORY_DAYS, ge=1, le=36_500)
    auto_archive: bool = True
    archive: Path = DEFAULT_FOLDER / "archive"
    max_backlog: int = Field(MAX_BACKLOG, ge=1)
    max_pending: int = Field(1024, ge=1)
    read_timeout: float = Field(0.18, gt=0)
    write_timeout: float = Field(3, gt=0)
    model_timeout: float = Field(2, gt=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    access_log: bool = False
    # Keys have no flags: a command line shows in the process list.
    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None

    @classmethod
    def load(cls, **flags: object) -> Self:
        """The flags that were given, over the environment, over the defaults."""
        given = {name: value for name, value in flags.items() if value is not None}
        try:
            return cls(**given)  # type: ignore[arg-type]
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            origin = f"--{name.replace('_', '-')}" if name in given else f"BITREC_{name.upper()}"
            raise UserError(f"{origin}: {first['msg'].removeprefix('Value error, ')}") from None

    @field_validator("port", mode="before")
    @classmethod
    def _not_a_service_link(cls, value: object) -> object:
        # Kubernetes sets BITREC_PORT=tcp://... in every pod beside a Service named bitrec.
        if isinstance(value, str) and value.startswith("tcp://"):
            raise PydanticUseDefault
        return value

    @field_validator("api_key", "admin_key", mode="before")
    @classmethod
    def _fits_a_header(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        key = value.strip()  # a key read from a file often ends in a newline
        if not (key and key.isascii() and key.isprintable()):
            raise ValueError("a key must be printable ASCII, such as `openssl rand -hex 32` gives")
        return key

    @property
    def poll_seconds(self) -> float:
        """News waits one poll in the worker that took it and another in the one that reads it."""
        return min((self.refresh_seconds or 1) / 2, _LONGEST_POLL)

    @property
    def keys(self) -> list[str]:
        return [key.get_secret_value() for key in (self.api_key, self.admin_key) if key]

    @property
    def secrets(self) -> list[str]:
        """What must never reach a log."""
        passwords = _PASSWORDS.findall(self.redis or "")
        return [*self.keys, *passwords, *map(unquote, passwords)]
