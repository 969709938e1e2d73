"""The agent, which is process 1 of the container. It needs only Python 3.8's standard library."""
