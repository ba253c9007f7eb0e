"""Behaviour names: which mean the same, which show commitment, and which a model knows."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from bitrec.model.runtime.errors import UserError

# Kinds of behaviour, in the order of a funnel, with their usual names less punctuation.
_NAMES = {
    "impression": "impression impressions exposure viewitemlist",
    "search": "search searches query",
    "view": "view views viewed click clicks clicked pv pageview viewitem detail detailview "
    "productview productviewed selectitem browse open",
    "favorite": "favorite favorites favourite favourites fav wishlist addtowishlist like likes "
    "bookmark collect save",
    "cart": "cart carts addtocart addcart addedtocart basket addtobasket addtobag productadded",
    "checkout": "checkout checkouts begincheckout checkoutstarted initiatecheckout",
    "purchase": "purchase purchases purchased buy bought order orders ordered transaction sale "
    "ordercompleted",
}
KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
LOW_KINDS = {"impression", "search", "view"}
# A name of no known kind counts as exploration when it is this large a share of the log.
_COMMON_SHARE = 0.3


def normalize(name: str) -> str:
    """The spelling under which a behaviour is stored."""
    return unicodedata.normalize("NFKC", name).strip().lower()


def kind_of(name: str) -> str | None:
    return KINDS.get(_bare(name))


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


class Behaviors:
    """The behaviours of one model, numbered in the order given."""

    def __init__(self, names: Sequence[str], high: Collection[str]) -> None:
        self.names = list(names)
        self.high = [name for name in names if name in high]
        self.purchases = [name for name in names if kind_of(name) == "purchase"]
        self.codes = {name: code for code, name in enumerate(names)}

    @classmethod
    def infer(cls, counts: Mapping[str, int], high: Collection[str] | None = None) -> "Behaviors":
        """Number a log's behaviours, commonest first, and split them by intensity."""
        names = sorted(counts, key=lambda name: (-counts[name], name))
        if high is not None:
            return cls(names, [cls(names, ()).require(name) for name in high])
        common = _COMMON_SHARE * sum(counts.values())

        def is_high(name: str) -> bool:
            kind = kind_of(name)
            return kind not in LOW_KINDS if kind else counts[name] < common

        return cls(names, [name for name in names if is_high(name)])

    def resolve(self, name: str) -> str | None:
        """The model's own name for `name`, or None unless it can mean exactly one."""
        if name in self.codes:
            return name
        if (name := normalize(name)) in self.codes:
            return name
        matches = [own for own in self.names if _bare(own) == _bare(name)]
        if not matches and (kind := kind_of(name)):
            matches = [own for own in self.names if kind_of(own) == kind]
        return matches[0] if len(matches) == 1 else None

    def require(self, name: str) -> str:
        if (own := self.resolve(name)) is None:
            raise UserError(f"unknown behavior {name!r}; use one of: {', '.join(self.names)}")
        return own
