"""What one execution in an isolate may use. Every refusal names the setting that raises it."""

from dataclasses import dataclass

from primitives.errors import DeskhandError

MIB = 1 << 20
PIECE_BYTES = MIB  # One call reads or writes at most this much.
SHELL_OUTPUT_BYTES = 10 * MIB  # bashkit silently drops what it prints or holds beyond this.


@dataclass(frozen=True)
class Limits:
    memory_bytes: int = 512 * MIB
    timeout_ms: int = 900_000
    changed_entries: int = 200_000
    written_bytes: int = 4096 * MIB
    value_bytes: int = MIB
    modules: int = 1000
    module_bytes: int = 32 * MIB
    host_calls: int = 200_000
    output_bytes: int = 64 * MIB
    has_own_memory: bool = False  # The backend sets `memory_bytes`, in place of the setting.

    def refusal(self, name: str) -> DeskhandError:
        code, template = _REFUSALS[name]
        limit = template.format(getattr(self, name))
        setting = "MAX_OUTPUT_BYTES" if name == "output_bytes" else f"ISOLATE_{name.upper()}"
        is_own = name == "memory_bytes" and self.has_own_memory
        source = "this backend's own limit" if is_own else f"DESKHAND_{setting}"
        return LimitError(code, f"An isolate may {limit} ({source}).")

    def check(self, name: str, used: int) -> None:
        if used > getattr(self, name):
            raise self.refusal(name)


class LimitError(DeskhandError):
    """This error ends the execution, since code that could catch it could go on spending."""


_REFUSALS = {
    "memory_bytes": ("ENOMEM", "use at most {} bytes of memory, and this one ran out"),
    "changed_entries": ("E2BIG", "make, change or remove at most {} entries"),
    "written_bytes": ("E2BIG", "write at most {} bytes"),
    "value_bytes": ("E2BIG", "take or return at most {} bytes of JSON"),
    "modules": ("E2BIG", "import at most {} modules"),
    "module_bytes": ("E2BIG", "import at most {} bytes of modules"),
    "host_calls": ("E2BIG", "make at most {} calls to the host"),
    "output_bytes": ("E2BIG", "print at most {} bytes on a stream"),
}
