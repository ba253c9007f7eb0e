"""From a URL to a client.

    redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]
    redis+sentinel://[[USER]:PASSWORD@]HOST[:PORT],.../SERVICE[/DB][?sentinel_password=...]
    redis+cluster://[[USER]:PASSWORD@]HOST[:PORT],...
    unix://[[USER]:PASSWORD@]/PATH

`rediss` in place of `redis` adds TLS. The query takes redis-py's options, such as `ssl_ca_certs`.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from bitrec.model.runtime.errors import UserError

_SCHEME = re.compile(r"unix|rediss?(\+sentinel|\+cluster)?")
_MAX_CONNECTIONS = 256


class Clients(NamedTuple):
    data: Redis | RedisCluster
    sentinels: Sequence[Redis]
    passwords: list[str]


def redact(url: str) -> str:
    """The URL without its credentials and query, even if it is malformed."""
    url = re.sub(r"[?&]\w*password=.*", "", url)
    return re.sub(r"^([\w+]+://)?.*@", r"\1", url).partition("?")[0]


def connect(url: str, timeout: float) -> Clients:
    """Make the clients, which open their sockets on first use."""
    try:
        return _connect(url, timeout)
    except UserError as error:
        raise UserError(f"bad Redis URL {redact(url)!r}: {error}") from None
    except (ValueError, TypeError):  # their text may quote a password
        raise UserError(
            f"bad Redis URL {redact(url)!r}: check its port, database number and options"
        ) from None


def _connect(url: str, timeout: float) -> Clients:
    parts = urlsplit(url)
    if not _SCHEME.fullmatch(parts.scheme):
        raise UserError(
            "start it with redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://"
        )
    scheme, _, kind = parts.scheme.partition("+")
    credentials, _, hosts = parts.netloc.rpartition("@")
    if scheme != "unix" and (not hosts or ("@" in url and not credentials)):
        raise UserError("give a host, and percent-encode / ? # @ in a password")

    options: dict[str, Any] = {
        # The library would send a write again after a lost reply; that is the caller's choice.
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "max_connections": _MAX_CONNECTIONS,
        **parse_url(f"redis://{credentials}@?{parts.query}"),
    }
    passwords = [value for name, value in options.items() if name.endswith("password")]
    if scheme == "unix":
        path = parse_url(url).get("path")
        if hosts or not path:
            raise UserError("give the socket's whole path, as in unix:///run/redis.sock")
        return Clients(Redis(unix_socket_path=path, **options), (), passwords)

    options["ssl"] = scheme == "rediss"
    addresses = [
        (address.hostname or "", address.port or (26379 if kind == "sentinel" else 6379))
        for address in (urlsplit(f"//{host}") for host in hosts.split(","))
    ]
    database = parts.path.strip("/")
    if kind == "cluster":
        if database not in ("", "0") or options.get("db"):
            raise UserError("a cluster has only database 0")
        nodes = [ClusterNode(*address) for address in addresses]
        # The given hosts stay on the list, so that a cluster is found again at new addresses.
        cluster = RedisCluster(startup_nodes=nodes, dynamic_startup_nodes=False, **options)
        return Clients(cluster, (), passwords)
    if kind == "sentinel":
        service, _, database = database.partition("/")
        if not service:
            raise UserError("name the service, as in redis+sentinel://host:26379/mymaster")
        login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        sentinel = Sentinel(addresses, sentinel_kwargs={**options, **login, "db": 0})
        primary = sentinel.master_for(service, **{"db": int(database or 0), **options})
        return Clients(primary, sentinel.sentinels, passwords)
    if len(addresses) > 1:
        raise UserError("several hosts need redis+sentinel:// or redis+cluster://")
    host, port = addresses[0]
    options.setdefault("db", int(database or 0))
    return Clients(Redis(host=host, port=port, **options), (), passwords)
