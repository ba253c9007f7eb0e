"""From an event log to trained networks and a report on them."""
