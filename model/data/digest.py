"""The name under which an erased user is remembered. Light enough for the service to import."""

import hashlib


def user_digest(user: str) -> str:
    """A fixed one-way hash of a user id. Stored erasures depend on it: never change it."""
    return hashlib.blake2b(user.encode(), digest_size=16).hexdigest()
