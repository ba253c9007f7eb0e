"""The layout of Redis, in format 1.

A user belongs to the shard named by the first hex digit of their id's SHA-1. A shard's keys share
one hash tag, which comes before the id, so one script can write them all and braces in an id
change nothing.

    bitrec:{TAG}:h:USER   list    the history: msgpack time, item and behaviour, oldest first
    bitrec:{TAG}:i:USER   string  the event ids of the last 24 hours, 8 bytes each
    bitrec:{TAG}:t:USER   list    dropped entries that tie with the history's oldest time
    bitrec:{TAG}:v:USER   zset    the visitors merged into this user
    bitrec:{TAG}:erased   hash    SHA-1 of an erased user's id -> when
    bitrec:{TAG}:log      stream  events, merges and erasures that are not archived yet

    bitrec:{all}:format          string  the version of this layout
    bitrec:{all}:items           hash    item -> its catalogue fields, as JSON
    bitrec:{all}:item-versions   zset    item -> when it last changed
    bitrec:{all}:trends          stream  batches of events, in the order all workers apply them
    bitrec:{all}:snapshot        hash    the trends at one position of that stream
    bitrec:{all}:counts:MINUTE   hash    the console's counters
    bitrec:{all}:credited        zset    the lists whose click or purchase is already counted
    bitrec:{all}:sent:WORKER     string  the number of a worker's last delivery of the above
    bitrec:{all}:snapshotting    string  held by the worker that writes the next snapshot
    bitrec:{all}:archiving       string  held by the archive that drains the logs
"""

from hashlib import sha1

FORMAT = 1

# One tag from each sixteenth of the slots, so that a cluster spreads the shards evenly.
_TAGS = "u0 qp dj wz d2 pv uh iy ly h9 uv q6 rz qn dt ha"
SHARDS = [f"bitrec:{{{tag}}}:" for tag in _TAGS.split()]
LOGS = [f"{shard}log" for shard in SHARDS]

SHARED = "bitrec:{all}:"
VERSION = f"{SHARED}format"


def shard_of(user: str) -> int:
    return sha1(user.encode(), usedforsecurity=False).digest()[0] >> 4
