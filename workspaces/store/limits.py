"""What one workspace may hold. Every refusal names the setting that raises its limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store.mounts import Mounts, Table

GIB = 1 << 30
ANY_DEPTH = b"**/"
STAYS_LOCAL = "It stays on the container's disk (local_paths)."


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 4 * GIB
    workspace_bytes: int = 20 * GIB
    entries: int = 2_000_000
    name_bytes: int = 255
    path_bytes: int = 4096
    symlink_hops: int = 40
    # These stay on the container's disk: relative paths, and **/NAME for a name at any depth.
    local_paths: Sequence[str] = ()
    reserved_bytes: int = 0  # Artifacts and system files take this much of `workspace_bytes`.
    mounted: Table = field(default_factory=dict)
    # It is given the size that a commit would grow the files to, and may refuse.
    check_team: Callable[[int], None] | None = None

    @cached_property
    def mounts(self) -> Mounts:
        return Mounts(self.mounted)

    @cached_property
    def _local(self) -> frozenset[bytes]:
        return frozenset(map(paths.raw, self.local_paths))

    def is_local(self, path: bytes) -> bool:
        local = self._local
        return bool(local) and (path in local or ANY_DEPTH + paths.split(path)[1] in local)

    def is_below_local(self, path: bytes) -> bool:
        return bool(self._local) and any(map(self.is_local, (path, *paths.ancestors(path))))

    def local_top(self, path: bytes) -> bytes:
        """Returns the topmost local path at or above this one."""
        return next(filter(self.is_local, reversed([path, *paths.ancestors(path)])))

    def local_below(self, directory: bytes) -> list[bytes]:
        return [path for path in self._local if paths.is_within(path, directory)]

    def check_stored(self, path: bytes) -> None:
        if self.is_below_local(path):
            message = f"{paths.absolute(path)} stays on the container's disk (local_paths)."
            raise DeskhandError("EROFS", message, path)

    def check_file(self, size: int, path: bytes | None = None) -> None:
        if size > self.file_bytes:
            message = f"A file may hold at most {self.file_bytes} bytes (DESKHAND_MAX_FILE_BYTES)."
            raise DeskhandError("EFBIG", message, path)

    def check_size(self, size: int) -> None:
        if size + self.reserved_bytes > self.workspace_bytes:
            taken = f" Its artifacts and system files take {self.reserved_bytes}."
            raise DeskhandError(
                "EDQUOT",
                f"A workspace may hold at most {self.workspace_bytes} bytes "
                f"(DESKHAND_MAX_WORKSPACE_BYTES).{taken * bool(self.reserved_bytes)}",
            )

    def check_entries(self, entries: int) -> None:
        if entries > self.entries:
            raise DeskhandError(
                "EDQUOT",
                f"A workspace may hold at most {self.entries} entries (DESKHAND_MAX_ENTRIES).",
            )

    def check_path(self, path: bytes) -> None:
        if b"\0" in path:
            raise DeskhandError("EINVAL", "A path cannot contain a NUL byte.")
        if len(path) > self.path_bytes:
            message = f"A path may be at most {self.path_bytes} bytes (DESKHAND_MAX_PATH_BYTES)."
            raise DeskhandError("ENAMETOOLONG", message)
        if len(path) > self.name_bytes and max(map(len, paths.parts(path))) > self.name_bytes:
            message = f"A name may be at most {self.name_bytes} bytes (DESKHAND_MAX_NAME_BYTES)."
            raise DeskhandError("ENAMETOOLONG", message, path)

    def check_target(self, target: bytes) -> None:
        # Linux counts the closing NUL of a link's target.
        if not target or b"\0" in target or len(target) >= self.path_bytes:
            raise DeskhandError(
                "EINVAL",
                f"A link's target must be 1 to {self.path_bytes - 1} bytes without a NUL "
                "(DESKHAND_MAX_PATH_BYTES).",
            )
