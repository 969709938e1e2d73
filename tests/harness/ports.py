"""Ports for programs that cannot choose their own."""

import socket
from contextlib import ExitStack


def free_ports(count: int) -> list[int]:
    with ExitStack() as probes:
        bound = (probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count))
        return [probe.getsockname()[1] for probe in bound]
