"""One client's time for every route, with a small and a large request, on one catalogue or more.

The service has the last core. Redis and the client share the first.
"""

import argparse
import itertools
import os
import statistics
import time
from pathlib import Path

from loadtest.processes import LOAD_CORE, SERVER_CORE, WORK, client, redis_server, service, show
from loadtest.shops import shop
from loadtest.traffic import Traffic

LONG_HISTORY = 100
MAX_LIST = 1000


def cases(script: list[tuple[str, str]], http) -> dict:
    """By name: a function that makes ready for one call, and returns that call's request."""
    steps = [{"item": item, "behavior": behavior} for item, behavior in script[:MAX_LIST]]
    items = list(itertools.islice(dict.fromkeys(item for item, _ in script), MAX_LIST))
    numbers = itertools.count()

    def events(count):
        user = f"user-{next(numbers)}"
        return [{"user": user, **step} for step in steps[:count]]

    def user(length):
        http.post("/events", json=(history := events(length)))
        return history[0]["user"]

    def call(method, path, body=None, **query):
        return http.build_request(method, path, json=body, params=query)

    def get(path, **query):
        return lambda: call("GET", path, **query)

    def post(path, body):
        return lambda: call("POST", path, body)

    def put_items(count):
        title = f"Title {next(numbers)}"
        return call("PUT", "/items", [{"item": item, "title": title} for item in items[:count]])

    def merge(length):
        return call("POST", "/merge", {"from": user(length), "into": user(length)})

    short, long = user(1), user(LONG_HISTORY)
    category = http.get(f"/recommend/{long}").json()["items"][0]["category"]
    return {
        "POST /events, one, k=0": lambda: call("POST", "/events", events(1)[0], k=0),
        "POST /events, one": lambda: call("POST", "/events", events(1)[0]),
        "POST /events, 10": lambda: call("POST", "/events", events(10)),
        "POST /events, 1,000": lambda: call("POST", "/events", events(MAX_LIST)),
        "GET /recommend, no history": get("/recommend/nobody"),
        "GET /recommend, no history, k=500": get("/recommend/nobody", k=500),
        "GET /recommend, 1 event": get(f"/recommend/{short}"),
        "GET /recommend, 100 events": get(f"/recommend/{long}"),
        "GET /recommend, k=500": get(f"/recommend/{long}", k=500),
        "GET /recommend, one category": get(f"/recommend/{long}", category=category),
        "GET /recommend, one per category": get(f"/recommend/{long}", max_per_category=1),
        "POST /recommend, 1 event": post("/recommend", {"history": steps[:1]}),
        "POST /recommend, 1,000 events": post("/recommend", {"history": steps}),
        "POST /recommend, long exclude": post("/recommend", {"user": long, "exclude": items}),
        "GET /journey, 3 steps": get(f"/journey/{short}"),
        "GET /journey, 20 steps, 100 events": get(f"/journey/{long}", steps=20),
        "POST /rank, 10": post("/rank", {"user": short, "items": items[:10]}),
        "POST /rank, up to 1,000": post("/rank", {"user": long, "items": items}),
        "GET /similar": get(f"/similar/{items[0]}"),
        "GET /similar, k=500": get(f"/similar/{items[0]}", k=500),
        "GET /users, 1 event": get(f"/users/{short}"),
        "GET /users, 100 events": get(f"/users/{long}"),
        "POST /merge, 1 event each": lambda: merge(1),
        "POST /merge, 100 events each": lambda: merge(LONG_HISTORY),
        "GET /health/live": get("/health/live"),
        "GET /health/ready": get("/health/ready"),
        "GET /metrics": get("/metrics"),
        "GET /": get("/"),
        "GET /console/status": get("/console/status"),
        # These leave work for the workers and the archiver, so they come last.
        "PUT /items, 1": lambda: put_items(1),
        "PUT /items, up to 1,000": lambda: put_items(MAX_LIST),
        "DELETE /users, 1 event": lambda: call("DELETE", f"/users/{user(1)}"),
        "DELETE /users, 100 events": lambda: call("DELETE", f"/users/{user(LONG_HISTORY)}"),
    }


def timed(http, request) -> float:
    started = time.perf_counter()
    reply = http.send(request)
    elapsed = time.perf_counter() - started
    if b'"source":"degraded"' in reply.content:
        raise RuntimeError(f"{request.url.path} gave a degraded answer")
    return round(1000 * elapsed, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs="+", type=int, default=[425, 1_000_000])
    parser.add_argument("--calls", type=int, default=20, help="of each case")
    parser.add_argument("--work", type=Path, default=WORK, help="keeps logs and models")
    args = parser.parse_args()
    shops = {size: shop(args.work, size) for size in args.sizes}
    os.sched_setaffinity(0, {LOAD_CORE})
    for size, (log, model) in shops.items():
        with (
            redis_server(LOAD_CORE) as redis,
            service(model, redis, core=SERVER_CORE) as server,
            client(server) as http,
        ):
            for name, prepare in cases(Traffic(log).script, http).items():
                times = [timed(http, prepare()) for _ in range(args.calls)]
                p50 = statistics.median_low(times)
                show({"size": size, "route": name, "p50_ms": p50, "max_ms": max(times)})


if __name__ == "__main__":
    main()
