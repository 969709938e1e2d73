"""A team's limits. `storage` and `rate` enforce two of them, and `execution` the others."""
