"""Everything that computerd needs to know: first a container's shape, then its workspace."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workspaces.store import Limits


@dataclass(frozen=True)
class Options:
    """These are the same for every container of a backend."""

    runtime: str
    files: str
    image: str
    cache_dir: str
    memory_bytes: int
    cpus: float
    processes: int
    disk_bytes: int
    idle_seconds: float
    job_seconds: float
    output_bytes: int
    uid_base: int
    kernels: int
    connections: int
    docker_network: str  # A direct policy uses it.


@dataclass(frozen=True)
class Network:
    gateway: str  # This is the path of its socket.
    workspace: str
    backend: str
    files: str  # What this folder has appears in the container's control folder.
    is_direct: bool  # It gets an interface of its own.


@dataclass(frozen=True)
class System:
    """This says what a container starts with outside /workspace, and where it saves that."""

    spool: str = ""  # Without this folder it saves nothing.
    is_kept: bool = False  # Otherwise it saves only on request.
    image: str = ""  # With layers, this is what they were made on.
    stack: list[str] = field(default_factory=list)  # `Runtime.stack` gave it.


@dataclass(frozen=True)
class Shape:
    """This is what cannot change once a container has started."""

    options: Options
    stack: tuple[str, ...] = ()
    is_direct: bool = False
    is_user_home: bool = False

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Shape":
        nested = {"options": Options(**fields["options"]), "stack": tuple(fields["stack"])}
        return cls(**fields | nested)


@dataclass(frozen=True)
class Spec:
    folder_path: str
    store_path: str
    limits: Limits
    options: Options
    progress_folder: str  # It is the notifier's, for those who follow an execution.
    throwaway: bool = False  # It runs one command and commits nothing.
    supervisor: int | None = None  # The container ends with this process.
    network: Network | None = None
    system: System = System()
    is_user_home: bool = False  # The workspace is at /home/user too.

    @property
    def is_direct(self) -> bool:
        return bool(self.network and self.network.is_direct)

    @property
    def folder(self) -> Path:
        return Path(self.folder_path)

    @property
    def shape(self) -> Shape:
        return Shape(self.options, tuple(self.system.stack), self.is_direct, self.is_user_home)

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Spec":
        nested = {"limits": Limits(**fields["limits"]), "options": Options(**fields["options"])}
        network = fields["network"] and Network(**fields["network"])
        return cls(**fields | nested | {"network": network, "system": System(**fields["system"])})
