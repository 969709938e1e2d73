"""What a runtime must do, and what every container gets from it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

from computerd.files.volume import Volume
from computerd.image.cache import STANDARD
from computerd.inside.agent import CONTROL
from computerd.spec import Options
from computerd.system.layers import Layer
from primitives.errors import DeskhandError

# apt needs the first seven. With chroot a command gets a private /workspace.
CAPABILITIES = """
    CHOWN DAC_OVERRIDE FOWNER FSETID SETUID SETGID KILL SYS_CHROOT NET_BIND_SERVICE
""".split()
HOSTNAME = "deskhand"
MEMINFO = "meminfo"  # This file of the control folder is shown in place of the one in /proc.
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ENVIRONMENT = {
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",  # Output to a pipe would otherwise be late, and lost on a timeout.
}
AGENT = [
    *("python3", "-I", "-S", "-B", "-X", "utf8", "-c"),
    f"import sys; sys.path.insert(0, '{CONTROL}'); from inside.agent import main; main()",
]


class Runtime(ABC):
    name: str
    rank: int  # `auto` takes the working runtime whose rank is lowest.
    has_root_on_volume = False  # The volume's hard limit then covers the whole container.
    owner = 0  # This is the host's id for the container's root.
    has_one_user = False  # The container has no id but root's.
    needs_chown = False  # The server may not read what the container's root writes.
    # This control group pauses it. Without one, the agent's SIGSTOP does. An engine's container
    # gets none, since it outlives the server and would stay frozen after a crash.
    freezer: Path | None = None

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def why_unavailable(self) -> str | None: ...

    @staticmethod
    @abstractmethod
    def cure() -> str:
        """Says what to do when it is unavailable, or its containers do not work."""

    @staticmethod
    def launcher() -> list[str]:
        """Returns the words to put before the command that starts computerd."""
        return []

    def preload(self) -> None:  # noqa: B027
        """Loads what a start needs, in the process that forks each computerd."""

    @abstractmethod
    def check_image(self) -> None:
        """Raises ENOIMAGE if there is none."""

    @abstractmethod
    def prepare_image(self) -> str:
        """Makes the image usable, which is slow only once."""

    @abstractmethod
    def image_id(self) -> str:
        """Gives the image's kind and, after a space, a version that changes with its contents."""

    @abstractmethod
    def find_image(self, version: str) -> str | None:
        """Finds an image that was prepared earlier, as `prepare_image` named it."""

    def image_for(self, wanted: str) -> str:
        """Returns the image that layers were made on. The standard one may be another build of
        the same Debian release, since each machine builds its own."""
        current, (kind, _, version) = self.image_id(), wanted.partition(" ")
        if wanted != current and (found := self.find_image(version)):
            return found
        if wanted == current or kind == STANDARD == current.partition(" ")[0]:
            return self.prepare_image()
        raise DeskhandError(
            "ENOIMAGE",
            f"The system files were made on an image that this server lacks ({wanted}). Bring "
            "it back, or discard them by resetting the container.",
        )

    @abstractmethod
    def stack(self, image: str, layers: Sequence[Layer], cache: Path) -> list[str]:
        """Makes layers ready to lie on a prepared image, which is slow only once for each."""

    @abstractmethod
    def forget_layer(self, name: str, cache: Path) -> bool:
        """Removes what `stack` made under a name in `system.cache`, unless it is in use."""

    @abstractmethod
    def start(self, volume: Volume, control: Path, stack: list[str], is_direct: bool) -> None:
        """Runs the agent. Records in the volume's folder what `remove_leftovers` would need."""

    @abstractmethod
    def changes(self) -> Iterable[tuple[str, bool]]:
        """Yields each relative path that differs from the stack, and whether all below it does."""

    def connect(self) -> None:  # noqa: B027  An engine does it as the container starts.
        """Gives a running container the interface that a direct policy calls for."""

    @abstractmethod
    def why_stopped(self) -> str | None:
        """Returns None while it runs, and otherwise whatever the runtime has to say."""

    @abstractmethod
    def stop(self) -> None:
        """No process is left when this returns."""

    @abstractmethod
    def unenforced_limits(self) -> list[str]:
        """Lists which of memory, cpu and pids this host cannot hold a container to."""

    def unenforced_bytes(self) -> int:
        """Returns the disk space in use outside the volume."""
        return 0

    @staticmethod
    @abstractmethod
    def remove_leftovers(folder: Path) -> None: ...
