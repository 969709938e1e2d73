"""Options for httpx, for requests that go around a server's own client."""

# Its default of five seconds is too short on a busy machine.
DIRECT = {"trust_env": False, "timeout": 120}
