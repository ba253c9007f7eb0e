from contextlib import contextmanager


def event(user, item="sku-1", behavior="view", **more):
    return {"user": user, "item": item, "behavior": behavior, **more}


def ok(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()


def items_of(reply):
    return [entry["item"] for entry in ok(reply)["items"]]


def held(http, user):
    return ok(http.get(f"/users/{user}"))["events"]


def refused(reply):
    """Where a 422 says that the mistake is."""
    assert reply.status_code == 422, reply.text
    return reply.json()["detail"][0]["loc"]


@contextmanager
def model_fault(service, kind):
    """Make a service that runs faulty.py `fail` or `hang`."""
    switch = service.folder / kind
    switch.touch()
    try:
        yield
    finally:
        switch.unlink()
        (service.folder / "hanging").unlink(missing_ok=True)
