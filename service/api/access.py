"""Who may call what: the two keys, or without keys, anyone on this machine but a web page."""

import hmac
import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache

from pydantic import SecretStr
from starlette.exceptions import HTTPException

from bitrec.service.settings import Settings

_OPEN = re.compile(r"/(|docs|docs/.*|openapi\.json|health/.*|console/static/.*)")
_ADMIN = {"items", "users", "console"}


class Access:
    def __init__(self, settings: Settings) -> None:
        self._api_key, self._admin_key = _bytes(settings.api_key), _bytes(settings.admin_key)

    def check(self, path: str, section: str, headers: Mapping[bytes, bytes]) -> None:
        """Raise unless the request may go on. `section` is the first part of its path."""
        if _OPEN.fullmatch(path):
            return
        if self._api_key or self._admin_key:
            self._check_key(section, headers.get(b"authorization", b""))
        elif _from_a_foreign_page(
            headers.get(b"host"), headers.get(b"origin"), headers.get(b"sec-fetch-site")
        ):
            raise HTTPException(
                403,
                "without keys the service answers only at localhost or a loopback address, and "
                "not to other sites' pages; set BITREC_API_KEY and BITREC_ADMIN_KEY",
            )

    def _check_key(self, section: str, authorization: bytes) -> None:
        scheme, _, key = authorization.partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        if key and hmac.compare_digest(key, self._admin_key):
            return
        if not (key and hmac.compare_digest(key, self._api_key)):
            raise HTTPException(
                401,
                "send a valid key as `Authorization: Bearer KEY`",
                {"WWW-Authenticate": "Bearer"},
            )
        if section in _ADMIN:
            raise HTTPException(403, "this route needs BITREC_ADMIN_KEY")


def _bytes(key: SecretStr | None) -> bytes:
    return key.get_secret_value().encode() if key else b""


@lru_cache(maxsize=8)
def _from_a_foreign_page(host: bytes | None, origin: bytes | None, site: bytes | None) -> bool:
    if site not in (None, b"none", b"same-origin"):
        return True
    if origin is not None and origin.partition(b"://")[2] != host:
        return True
    # A page whose own name has been pointed at this machine is same-origin, but keeps that name.
    return host is not None and not _is_loopback(host.decode("latin-1"))


def _is_loopback(host: str) -> bool:
    name = re.sub(r":\d*$", "", host).strip("[]").lower()
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
