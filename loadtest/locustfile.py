"""Shoppers who browse, cart and buy, against any model. Every reply is checked.

    locust -f loadtest/locustfile.py --headless -u 50 -r 25 -t 60s -H http://127.0.0.1:8000

It writes events for users named `locust-...` and moves the trends: aim it at a test deployment.
It sends BITREC_API_KEY or BITREC_ADMIN_KEY if one is set. Shoppers share nothing, so
`--processes N` or `--master` and `--worker` work as usual. A degraded answer counts as failed.
"""

import os
import random
import uuid

from locust import FastHttpUser, events, task

K = 10
KEY = os.environ.get("BITREC_API_KEY") or os.environ.get("BITREC_ADMIN_KEY")
# How likely a shopper is to take each further step of the funnel with an item, and to leave.
GO_ON, LEAVE = 0.3, 0.05


@events.init_command_line_parser.add_listener
def add_options(parser):
    parser.add_argument(
        "--think", type=float, default=0.2, help="Mean seconds between a shopper's actions"
    )


def funnel_of(next_behavior):
    """The model's own behaviour names, commonest first: view, cart, purchase in most shops."""
    return sorted(next_behavior, key=next_behavior.get, reverse=True)


def fault_in(reply, user, sources, banned=()):
    """What is wrong with a list, or None."""
    items = [entry["item"] for entry in reply["items"]]
    scores = [entry["score"] for entry in reply["items"]]
    checks = {
        f"source was {reply['source']}": reply["source"] in sources,
        "another user's list": reply["user"] == user,
        "no items, or too many": 0 < len(items) <= K,
        "an item came twice": len(set(items)) == len(items),
        "an excluded item came back": not set(items) & set(banned),
        "not in order of score": scores == sorted(scores, reverse=True),
        "the event was not stored": reply.get("accepted", 1) == 1,
    }
    return next((fault for fault, passed in checks.items() if not passed), None)


class Shopper(FastHttpUser):
    default_headers = {"Authorization": f"Bearer {KEY}"} if KEY else {}

    def wait_time(self):
        return random.uniform(0, 2 * self.environment.parsed_options.think)

    def on_start(self):
        self.page = None  # the list on the screen; None once the shopper has left

    @task(8)
    def browse(self):
        if not self.page:
            self.arrive()
            return
        entries = self.page["items"]
        [entry] = random.choices(entries, [1 / rank for rank in range(1, len(entries) + 1)])
        origin = self.page["recommendation_id"]
        for behavior in self.funnel:
            self.act(entry["item"], behavior, origin)
            if random.random() > GO_ON:
                break
        if random.random() < LEAVE:
            self.page = None

    @task(1)
    def turn_the_page(self):
        if self.page:
            shown = [entry["item"] for entry in self.page["items"]]
            body = {"user": self.name, "exclude": shown}
            self.ask("POST", "/recommend", "/recommend", self.sources, shown, json=body)

    @task(1)
    def come_back(self):
        if self.page:
            self.ask("GET", f"/recommend/{self.name}", "/recommend/{user}", self.sources)

    def arrive(self):
        self.name, self.sources = f"locust-{uuid.uuid4().hex}", ["cold_start"]
        self.ask("GET", f"/recommend/{self.name}", "/recommend/{user}", self.sources)
        if self.page:
            self.funnel = funnel_of(self.page["next_behavior"])

    def act(self, item, behavior, origin):
        self.sources = ["model"]
        event = {"user": self.name, "item": item, "behavior": behavior}
        event |= {"id": uuid.uuid4().hex, "recommendation_id": origin}
        self.ask("POST", "/events", "/events", self.sources, json=event)

    def ask(self, method, path, name, sources, banned=(), json=None):
        """Make a request and show its list. After a failure the shopper leaves."""
        self.page = None
        with self.client.request(method, path, name=name, json=json, catch_response=True) as reply:
            if reply.status_code != 200:
                reply.failure(f"status {reply.status_code}")
            elif fault := fault_in(page := reply.json(), self.name, sources, banned):
                reply.failure(fault)
            else:
                self.page = page
