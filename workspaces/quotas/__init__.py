"""A team's limits, and those of them that need no backend: storage and the request rate."""
