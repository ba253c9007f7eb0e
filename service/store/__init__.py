"""Everything that knows a Redis key. `keys.py` lists them; `store.py` is the way in."""
