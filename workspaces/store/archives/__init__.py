"""Trees in and out as archives."""
