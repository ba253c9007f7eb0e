"""The models: what trains them and what runs them."""
