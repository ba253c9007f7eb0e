"""What columns are called in the wild. To recognise another export, add to these tables."""

import re
from collections.abc import Mapping
from typing import NamedTuple

# For each role, ranks of names, less case and punctuation. The best rank present wins, and two
# columns of that rank are ambiguous.
Names = Mapping[str, tuple[str, ...]]

_ITEM = ("item", "itemid", "productid articleid contentid movieid itemsid productsid", "sku skuid")
_CATEGORY = (
    "category",
    "itemcategory productcategory categoryname categoryl1",
    "categoryid catid",
    "categorycode producttype genre genres",
)

EVENT_NAMES: Names = {
    "user": ("user", "userid", "customerid memberid personid accountid uid", "customer username"),
    "visitor": ("visitorid", "userpseudoid", "anonymousid", "clientid", "cookieid", "visitor"),
    "session": ("sessionid", "session", "usersession"),
    "item": (*_ITEM, "aid iid asin stockcode", "product items products", "itemname productname"),
    "behavior": (
        "behavior behaviour",
        "behaviortype behaviourtype eventtype eventname actiontype interactiontype",
        "event action interaction",
        "type",
    ),
    "timestamp": (
        "timestamp",
        "eventtime eventtimestamp eventdatetime occurredat datetime ts unixtime timestampms",
        "time",
        "createdat",
    ),
    "date": ("date eventdate", "orderdate invoicedate", "day"),
    "category": _CATEGORY,
    "id": ("id", "eventid", "messageid"),
    "recommendation_id": ("recommendationid",),
}

ITEM_NAMES: Names = {
    "item": (*_ITEM, "id", "aid iid asin stockcode"),
    "category": _CATEGORY,
    "title": ("title", "itemtitle producttitle movietitle itemname productname", "name"),
    "url": ("url", "link itemurl producturl permalink"),
    "image": ("image", "imageurl imagelink imagesrc img imgurl", "thumbnail picture photo"),
    "available": ("available", "isavailable availability instock", "active isactive"),
}

# A list under one of these keys holds one event per element.
LISTS = ("events", "items", "products")
_WRAPPER = re.compile(rf"^(({'|'.join(LISTS)}|properties)\.)+(?!id$)|^events\.")
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")

# What programs write where they have no value, in lower case.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "undefined", r"\n", "(not set)")

AVAILABLE = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "instock", "available", "preorder"), True),
    **dict.fromkeys(
        ("false", "f", "no", "n", "off", "outofstock", "unavailable", "soldout"), False
    ),
}


class Layout(NamedTuple):
    """An export that needs more than its column names, known by the columns in `signature`."""

    name: str
    signature: frozenset[str]
    behaviors: Mapping[str, str] = {}
    site_events: bool = False  # it also logs scrolls and the like, so a missing item is no fault


LAYOUTS = (
    Layout("Google Analytics 4", frozenset({"eventname", "userpseudoid"}), site_events=True),
    Layout(
        "Tianchi",
        frozenset({"behaviortype", "usergeohash"}),
        behaviors={"1": "click", "2": "favourite", "3": "cart", "4": "purchase"},
    ),
)


def bare(column: str) -> str:
    """A column's name as the tables above spell it."""
    name = _RECBOLE_TYPE.sub("", _WRAPPER.sub("", column.strip().lower()))
    return re.sub(r"[\W_]", "", name)
