"""Admission by the memory that this node has left, so that a reserve stays for the server.

A sandbox counts with what it uses, since limits of 2 GiB would fit 4 containers where 100 idle ones
do. Until it starts, it counts with what a new one usually takes. `memory_guard` handles growth.
"""

from django.conf import settings

from computerd import memory
from computerd.memory import Memory

CONTAINER_BYTES = 40 << 20  # This includes its computerd and its FUSE server.
ISOLATE_BYTES = 16 << 20
REFUSAL = "The server is short of memory (DESKHAND_MEMORY_RESERVE_BYTES)."


def reserve(host: Memory) -> int:
    default = min(max(host.total // 16, 256 << 20), 1 << 30, host.total // 4)
    return settings.MEMORY_RESERVE_BYTES or default


def room(share_of_reserve: float = 1) -> int:
    """Returns the bytes available beyond the reserve, which is negative once that is in use."""
    host = memory.of_host()
    return host.available - int(reserve(host) * share_of_reserve)
