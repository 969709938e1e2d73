"""Admission by the memory that this node has left, so that a reserve stays for the server.

A sandbox counts with what it uses and not with its limit, which few come near. Until it has
started, it counts with what a new one usually takes. `memory_guard` deals with later growth.
"""

from django.conf import settings

from computerd import memory
from computerd.memory import Memory

CONTAINER_BYTES = 40 << 20  # With its computerd and its FUSE server.
ISOLATE_BYTES = 16 << 20
REFUSAL = "The server is short of memory (DESKHAND_MEMORY_RESERVE_BYTES)."


def reserve(host: Memory) -> int:
    usual = min(max(host.total // 16, 256 << 20), 1 << 30, host.total // 4)
    return settings.MEMORY_RESERVE_BYTES or usual


def room(share_of_reserve: float = 1) -> int:
    """What is available beyond the reserve. It is negative once that is being used."""
    host = memory.of_host()
    return host.available - int(reserve(host) * share_of_reserve)
