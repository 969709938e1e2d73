"""Who gets a place to run: the limits on executions and on containers."""
