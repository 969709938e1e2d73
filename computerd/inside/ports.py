"""Which TCP ports have a listener in the container."""

from __future__ import annotations

import os
from contextlib import suppress

from . import processes

_LISTEN = "0A"
_DOCKER_DNS = "0B00007F"


def _ports_by_socket() -> dict[str, int]:
    found = {}
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError), open(f"/proc/net/{table}") as lines:
            for fields in map(str.split, lines):
                address, _, port = fields[1].partition(":")
                if fields[3] == _LISTEN and address != _DOCKER_DNS:
                    found[f"socket:[{fields[9]}]"] = int(port, 16)
    return found


def listening() -> list[tuple[int, int | None, int | None, str]]:
    """Lists each port with its oldest process, that one's mark and its command line. Linux does
    not say which process it is if that belongs to another user."""
    ports = _ports_by_socket()
    owners: dict[int, tuple[int | None, int | None, str]] = {}
    for pid in sorted(processes.pids()) if ports else ():
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    port = ports.get(os.readlink(f"/proc/{pid}/fd/{number}"))
                    if port and port not in owners:
                        owners[port] = pid, processes.mark_of(pid), processes.command_line(pid)
    return [(port, *owners.get(port, (None, None, ""))) for port in sorted(set(ports.values()))]
