"""Keys, the protection of a keyless service, and size limits."""

import http.client as plain
import socket
from contextlib import closing

import pytest

from tests.service.helpers import event, items_of, ok, refused
from tests.support.redis import HOST

OPEN = ["/", "/docs", "/openapi.json", "/health/live", "/health/ready", "/docs/static/favicon.png"]
API = ["/recommend/u", "/journey/u", "/similar/i", "/metrics", "/events", "/rank", "/merge"]
ADMIN = ["/items", "/users/u", "/%75sers/u", "/console/status", "/console/report"]


@pytest.mark.parametrize(
    ("authorization", "api", "admin"),
    [
        ("", 401, 401),
        ("Bearer", 401, 401),
        ("Bearer the-admin-ke", 401, 401),
        ("Basic the-admin-key", 401, 401),
        ("Bearer the-api-key", None, 403),
        ("bearer the-admin-key", None, None),
    ],
)
def test_what_each_key_opens(http, authorization, api, admin):
    def refusals(paths):
        replies = [http.get(path, headers={"Authorization": authorization}) for path in paths]
        return {reply.status_code if reply.status_code in (401, 403) else None for reply in replies}

    assert (refusals(OPEN), refusals(API), refusals(ADMIN)) == ({None}, {api}, {admin})


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
def test_another_sites_page_cannot_use_a_keyless_service(fragile, user, headers):
    assert fragile.http.post("/events", json=event(user), headers=headers).status_code == 403
    assert fragile.http.get(f"/users/{user}", headers=headers).status_code == 403
    assert fragile.http.get(f"/users/{user}").status_code == 404


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_its_own_console_can(fragile, user, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert ok(fragile.http.post("/events", json=event(user), headers=headers))["accepted"] == 1


def test_a_large_body_is_refused_before_it_is_sent(fragile):
    with socket.create_connection((HOST, fragile.port)) as connection:
        connection.sendall(b"POST /events HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_large_body_of_unstated_length_is_refused(fragile):
    assert fragile.http.put("/items", content=iter([b" " * 2**20] * 5)).status_code == 413


def test_an_endless_url_is_cut_off(fragile):
    with socket.create_connection((HOST, fragile.port)) as connection:
        connection.sendall(b"GET /recommend/u?exclude=")
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                connection.sendall(b"x" * 2**16)


def test_a_thousand_long_exclusions_fit_in_a_url(fragile):
    top = items_of(fragile.http.get("/recommend/u"))[0]
    query = "&".join([*(f"exclude={n:0256}" for n in range(999)), f"exclude={top}"])
    with closing(plain.HTTPConnection(HOST, fragile.port)) as connection:  # httpx stops at 64 KB
        connection.request("GET", f"/recommend/u?{query}")
        reply = connection.getresponse()
        assert (reply.status, f'"{top}"'.encode() in reply.read()) == (200, False)
    too_many = fragile.http.get("/recommend/u", params={"exclude": list(range(1001))})
    assert refused(too_many) == ["query", "exclude"]


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"\xff", b"[" * 100_000, b'{"user": "\\ud800"}', b'{"\\ud800": NaN}'],
    ids=range(6),
)
@pytest.mark.parametrize("path", ["/events", "/recommend"])
def test_a_broken_body_is_a_4xx(fragile, path, body):
    assert fragile.http.post(path, content=body).status_code in (400, 422)
