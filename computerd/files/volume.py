"""A container's scratch disk and the mounts on it."""

import logging
import os
import secrets
import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from computerd import linux
from computerd.files import fanotify, fuse
from computerd.files.inotify import Inotify, IsOwnWrite
from computerd.files.watch import Watch
from computerd.inside.agent import WORKSPACE
from computerd.inside.home import USER_HOME
from computerd.spec import Shape
from primitives.errors import DeskhandError
from workspaces.store import RevisionTree, Store

log = logging.getLogger(__name__)

_MOUNTS = ("root", "workspace", "lower", "disk")  # They come down in this order.


def why_no_fuse() -> str | None:
    if os.geteuid() != 0:
        return "mounting needs root"
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        return "/dev/fuse is missing"
    return None


class Volume:
    """`changes` is the directory to scan, and `view` is what the container sees. In copy mode
    they are one directory, which hides all of `base`."""

    def __init__(
        self, shape: Shape, folder: Path, owner: int, beside: "Volume | None" = None
    ) -> None:
        """It shows nothing until `attach`. It shares the disk and the FUSE server of the volume
        that it is `beside`. Otherwise it forks, so no other thread may run."""
        self.owner, self.folder, self._beside = owner, folder, beside
        self.targets = [WORKSPACE, *[USER_HOME] * shape.is_user_home]  # The view is mounted there.
        folder.mkdir(0o700, exist_ok=True)
        self.disk.mkdir()
        self.is_capped = not beside and self._mount_disk(shape.options.disk_bytes)
        is_own_disk = self.is_capped or (beside and beside.is_capped)
        self._error_counters = _ext4_counters(self.disk) if is_own_disk else []
        self.directory("files")
        self.mode = "copy"
        self._probe = f".deskhand-{secrets.token_hex(8)}"
        self._server: fuse.Process | None = None
        self.watch: Watch | None = None
        self._keeps_listening: bool | None = None  # It is None until that has been tried.
        if shape.options.files != "copy":
            try:
                self._mount_fuse()
            except (DeskhandError, OSError) as error:
                self.close()
                if beside:
                    raise
                if shape.options.files == "fuse":
                    message = f"DESKHAND_CONTAINER_FILES is fuse, but {error}."
                    raise DeskhandError("EUNAVAILABLE", message) from error
                log.info("Using copy mode: %s", error)
        if self.is_capped:  # The disk is then this volume's alone.
            self.watch = fanotify.start(self.disk, self.view / self._probe, self.changes)

    @property
    def disk(self) -> Path:
        return self._beside.disk / self.folder.name if self._beside else self.folder / "disk"

    @property
    def changes(self) -> Path:
        return self.disk / "files"

    @property
    def view(self) -> Path:
        return self.folder / "workspace" if self.mode == "fuse" else self.changes

    def move_to(self, folder: Path) -> None:
        """The mounts go with it, here and in the container."""
        self.folder = self.folder.rename(folder)

    def attach(self, store: Store, copied: RevisionTree | None = None) -> None:
        """In copy mode, it may hold the files of a `copied` revision already."""
        self.base = copied or store.tree(None if self._server else 0)
        if self._server:
            self._server.attach(self._mount, self.base)
        root = self.base.find(b"").node
        self.view.chmod(root.mode)
        os.utime(self.view, ns=(root.mtime_ns, root.mtime_ns))

    def directory(self, name: str) -> Path:
        """Makes a directory on the scratch disk that belongs to the container's root."""
        path = self.disk / name
        path.mkdir()
        path.chmod(0o755)
        if os.geteuid() == 0:
            os.chown(path, self.owner, self.owner)
        return path

    def _mount_disk(self, size: int) -> bool:
        """A sparse ext4 image gives a hard limit on any host file system, and is freed at once."""
        if os.geteuid() != 0:
            return False
        image = self.folder / "disk.img"
        try:
            with image.open("wb") as file:
                file.truncate(size)
            # Without uninit_bg, the inode tables would take a thirty-second of its size at once.
            features = "^has_journal,^metadata_csum,uninit_bg,^resize_inode,sparse_super2"
            lazily = "lazy_itable_init=1,nodiscard,num_backup_sb=0"
            linux.run("mkfs.ext4", "-qF", "-m0", "-b4096", "-I256", "-i8192", "-O", features,
                      "-E", lazily, image)  # fmt: skip
            options = "loop,nosuid,nodev,noatime,nobarrier,noinit_itable,noauto_da_alloc"
            # Making every block bitmap ahead would take 3 MiB, and more CPU than the rest of this.
            options += ",no_prefetch_block_bitmaps" * (linux.version() >= [5, 13])
            linux.run("mount", "-o", options, image, self.disk)
        except (DeskhandError, OSError) as error:
            log.info("The container's disk is watched instead of capped: %s", error)
            return False
        finally:
            image.unlink(missing_ok=True)  # Its space now goes when the mount does.
        return True

    def _mount_fuse(self) -> None:
        """The lower layer stays at one revision. The kernel does not support a change under a
        mounted overlay: files would go stale or vanish."""
        if reason := why_no_fuse():
            raise OSError(reason)
        lower, merged = self.folder / "lower", self.folder / "workspace"
        lower.mkdir()
        merged.mkdir()
        self._server = (self._beside and self._beside._server) or fuse.Process()
        self._mount = self._server.mount(lower, self.owner, self._probe)
        linux.mount_overlay([lower], self.changes, self.directory("work"), merged)
        self.mode = "fuse"

    def listen(self) -> None:
        """Without fanotify, inotify watches while processes run. It tells what changed during a
        scan, so that the pause needs no whole one."""
        if self.watch is None:
            try:
                self.watch = Inotify(self.changes, self.view)
            except OSError as error:
                log.debug("Captures will pause for a whole scan: %s", error)
            else:
                self.watch.start_reading()

    def keep_listening(self, directories: Sequence[bytes] | None = None) -> None:
        """Listens between commands too, which spares them a whole scan. Call it while nothing runs.
        The user's other programs need inotify as well, so a failure is not tried again."""
        if self._keeps_listening is None:
            self.listen()
            watch = self.watch
            self._keeps_listening = isinstance(watch, Inotify) and watch.begin(directories)

    def stop_listening(self) -> None:
        if isinstance(self.watch, Inotify) and not self._keeps_listening:
            self.watch.close()
            self.watch = None

    def own_writes(self, is_own: IsOwnWrite, is_alone: bool) -> AbstractContextManager[None]:
        """Wraps the host's own writes. fanotify needs no help, since it names their process."""
        watch = self.watch
        return watch.own_writes(is_own, is_alone) if isinstance(watch, Inotify) else nullcontext()

    def is_healthy(self) -> bool:
        return self.is_served() and not self._has_failed()

    def is_served(self) -> bool:
        """Says whether the FUSE server lives. If not, commands' errors are not their fault."""
        return self._server is None or self._server.is_alive()

    def _has_failed(self) -> bool:
        return any(counter.read_bytes() != b"0\n" for counter in self._error_counters)

    def require_intact(self) -> None:
        """Call it after reading. When the host's disk is full, a block that could not be written
        later reads as zeros, so any warning from ext4 ends the container."""
        if self._has_failed():
            message = "The server's disk is full or failing. The container's changes were lost."
            raise DeskhandError("ENOSPC", message)

    def unenforced_bytes(self) -> int:
        """Returns the space in use that no hard limit covers."""
        if self.is_capped:
            return 0
        # du fails on files that vanish under it, and still prints a total.
        done = subprocess.run(["du", "-sxB1", self.disk], capture_output=True, check=False)
        return int(done.stdout.split()[0]) if done.stdout else 0

    def close(self) -> None:
        if self.watch:
            self.watch.close()
            self.watch = None
        if self._server and not self._beside:
            self._server.close()
        self._server = None


def _ext4_counters(disk: Path) -> list[Path]:
    device = disk.stat().st_dev
    name = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve().name
    counters = (Path("/sys/fs/ext4", name, f"{kind}_count") for kind in ("errors", "warning"))
    return [counter for counter in counters if counter.exists()]


def remove_folder(folder: Path) -> None:
    """Takes down whatever a container left there, even after a crash."""
    if not folder.exists():
        return
    for top in (*folder.glob("private-*"), folder):
        for name in _MOUNTS:
            linux.unmount(top / name)
    remove_tree(folder)


def remove_tree(folder: Path) -> None:
    """It follows no link, so the folder may hold anything."""
    if not folder.exists():
        return
    # The system's tools cope with any depth, and with directories that nobody may write.
    if os.geteuid() != 0:
        # A file keeps its mode, since it may have another name in a kept copy.
        opening = "-type d ! -perm -700 -execdir chmod u+rwx {} ;".split()
        with suppress(DeskhandError):  # find refuses a PATH that has a relative entry.
            linux.run("env", f"PATH={os.defpath}", "find", folder, *opening)
    try:
        linux.run("rm", "-rf", "--one-file-system", folder)
    except DeskhandError as error:
        stuck = folder.rename(folder.with_name(f"stuck-{secrets.token_hex(4)}"))
        log.warning("Remove %s as root. %s", stuck, error)
