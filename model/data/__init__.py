"""Event logs and item files: reading them as shops keep them, and simulating them."""
