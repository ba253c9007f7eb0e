"""The console in headless Chromium, against a real service that has keys."""

import json
import shlex
import shutil
from collections import Counter

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.redis import single
from tests.support.service import serving

KEYS = {"BITREC_API_KEY": "shop-key", "BITREC_ADMIN_KEY": "admin-key"}
MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def service(model_folder, tmp_path_factory):
    with (
        single(tmp_path_factory.mktemp("console")) as redis,
        serving(model_folder, redis.url, "--refresh-seconds", 0, env=KEYS) as service,
    ):
        yield service


@pytest.fixture(scope="module")
def browser():
    # Playwright runs an event loop in this thread, so it must not outlive this module.
    with sync_playwright() as playwright:
        # With no chromium on PATH, Playwright uses the one that `make test` had it install.
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def locked(browser, service):
    """The page as it opens. It must throw no error and ask no other host for anything."""
    page = browser.new_page(reduced_motion="reduce", viewport={"width": 1440, "height": 900})
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    page.goto(service.url)
    yield page
    addresses = [request.url for request in page.requests()]
    page.close()
    assert errors == []
    assert all(address.startswith((service.url, "data:")) for address in addresses)


@pytest.fixture
def page(locked):
    enter_key(locked, KEYS["BITREC_ADMIN_KEY"])
    expect(locked.locator(".card")).to_have_count(12)
    expect(locked.locator("#known-items option")).not_to_have_count(12)
    return locked


def enter_key(page, key):
    page.get_by_label("Admin key").fill(key)
    page.get_by_role("button", name="Unlock").click()


def look_up(page, user):
    page.get_by_label("User id").fill(user)
    page.get_by_role("button", name="Load").click()


def listed(page):
    expect(page.locator("#list")).to_have_attribute("aria-busy", "false")
    return page.locator(".card").evaluate_all("cards => cards.map(card => card.dataset.item)")


def press(page, rank, behavior):
    """Press a button of a card, and return that card's item."""
    item = listed(page)[rank]
    page.locator(".card").nth(rank).get_by_role("button", name=behavior, exact=True).click()
    return item


def post(service, user, item, behavior="view", **more):
    event = {"user": user, "item": item, "behavior": behavior, **more}
    return service.http.post("/events", json=event).raise_for_status().json()


def fact(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def test_only_the_admin_key_unlocks_it(locked):
    for key in ("wrong", KEYS["BITREC_API_KEY"]):
        enter_key(locked, key)
        expect(locked.get_by_text("That is not the admin key.")).to_be_visible()
    expect(locked.locator(".card")).to_have_count(0)
    enter_key(locked, KEYS["BITREC_ADMIN_KEY"])
    expect(locked.locator(".card")).to_have_count(12)
    locked.reload()
    expect(locked.locator(".card")).to_have_count(12)
    assert KEYS["BITREC_ADMIN_KEY"] not in locked.content()
    locked.get_by_role("button", name="Forget key").click()
    expect(locked.get_by_label("Admin key")).to_be_visible()


def test_a_new_shopper_views_carts_and_buys(page):
    expect(page.locator("#source")).to_contain_text("No history")
    trending = listed(page)
    press(page, 5, "view")
    press(page, 0, "cart")
    bought = press(page, 0, "purchase")

    assert bought not in listed(page)
    assert listed(page) != trending
    expect(page.locator("#source")).to_have_text("Personalised")
    expect(page.locator("#history .tag")).to_have_text(["purchase", "cart", "view"])
    expect(page.locator("#next-behavior .meter")).to_have_count(3)
    expect(page.locator("#journey .name")).to_have_count(5)
    assert all(page.locator(".reason").all_inner_texts())

    page.locator("#history .remove").first.click()
    expect(page.locator("#history .tag")).to_have_text(["cart", "view"])
    page.get_by_role("button", name="New shopper").click()
    assert listed(page) == trending


def test_a_real_user_gets_their_own_list_and_is_left_unchanged(page, service):
    post(service, "shop/7?#", "sku-3")
    held = service.http.get("/users/shop%2F7%3F%23").json()
    served = service.http.get("/recommend/shop%2F7%3F%23?k=12").json()["items"]
    trending = service.http.get("/recommend/nobody").json()["items"]

    look_up(page, "nobody")
    expect(page.locator("#lookup-error")).to_contain_text("nothing is held")
    look_up(page, "shop/7?#")
    expect(page.locator("#history .name")).to_have_text([held["events"][0]["title"]])
    assert listed(page) == [entry["item"] for entry in served]

    press(page, 3, "purchase")
    listed(page)
    assert service.http.get("/users/shop%2F7%3F%23").json() == held
    assert service.http.get("/recommend/nobody").json()["items"] == trending
    writes = {r.url.removeprefix(service.url) for r in page.requests() if r.method != "GET"}
    assert writes == {"/recommend", "/journey"}


def test_options_shape_the_list_and_the_curl_line_repeats_it(page, service, shop):
    categories = dict(shop.items.select("item", "category").rows())
    page.get_by_label("Item to add").fill("it's $(new)")
    page.get_by_role("button", name="Add").click()
    page.get_by_label("Per category").select_option("1")
    assert set(Counter(map(categories.get, listed(page))).values()) == {1}

    page.get_by_label("Per category").select_option("")
    page.locator("[name=category]").select_option("Audio")
    page.get_by_label("Aim at").select_option("purchase")
    assert set(map(categories.get, listed(page))) == {"Audio"}

    body = json.loads(shlex.split(page.locator("#curl").text_content())[-1])
    assert (body["behavior"], body["history"][0]["item"]) == ("purchase", "it's $(new)")
    again = service.http.post("/recommend", json=body).json()["items"]
    assert [entry["item"] for entry in again] == listed(page)


def test_markup_stays_text_and_only_web_addresses_become_links(page, service):
    script, logo = "javascript:document.title='run'", f"{service.url}/console/static/logo.svg"
    items = [
        {"item": "<i>", "title": MARKUP, "category": MARKUP, "url": script, "image": script},
        {"item": "linked", "title": "Linked", "category": MARKUP, "url": logo, "image": logo},
    ]
    service.http.put("/items", json=items).raise_for_status()
    for entry in items:
        post(service, MARKUP, entry["item"])
    look_up(page, MARKUP)
    expect(page.locator("#history .name")).to_have_text(["Linked", MARKUP])
    page.locator("[name=category]").select_option(MARKUP)

    assert sorted(listed(page)) == ["<i>", "linked"]
    assert sorted(page.locator(".card .name").all_inner_texts()) == [MARKUP, "Linked"]
    expect(page.locator("#shopper")).to_have_text(f"For {MARKUP}")
    for selector, attribute in (("main a", "href"), ("main img", "src")):
        assert {node.get_attribute(attribute) for node in page.locator(selector).all()} == {logo}
    expect(page).to_have_title("BITRec console")


def test_it_shows_the_model_its_traffic_and_its_report(page, service):
    page.get_by_role("link", name="Service").click()
    expect(fact(page, "Name")).to_have_text(service.http.get("/health/ready").json()["model"])
    answer = post(service, "buyer", "sku-1")
    origin = {"recommendation_id": answer["recommendation_id"]}
    post(service, "buyer", answer["items"][0]["item"], "purchase", **origin)
    expect(fact(page, "Led to a purchase")).to_have_text("1")
    expect(fact(page, "Purchase rate, last hour")).to_contain_text("%")
    expect(fact(page, "Median latency")).to_contain_text("ms")

    page.get_by_role("link", name="Model report").click()
    expect(page.frame_locator("iframe[sandbox='']").locator("body")).to_contain_text("NDCG@10")


def test_latency_is_interpolated_within_its_bucket(page):
    script = "async a => (await import('./console/static/service.js')).quantile(...a)"
    buckets = [[1, 0], [2, 80], [10, 100]]
    assert page.evaluate(script, [buckets, 0.4]) == 1.5
    assert page.evaluate(script, [buckets, 0.9]) == 6


def test_it_tells_of_an_outage_and_recovers(page):
    page.context.set_offline(True)
    press(page, 0, "view")
    expect(page.locator("#list-error")).to_have_text("The service does not answer.")
    expect(page.locator("#live")).to_have_text("The service does not answer.")
    page.context.set_offline(False)
    expect(page.locator("#source")).to_have_text("Personalised")
    expect(page.locator("#list-error")).to_be_hidden()
