"""A private /workspace for one command, in a container that goes on being shared.

A command that may be held back runs in one. The container cannot mount, so the host mounts a copy
of the container's whole tree below /run/deskhand, with a second overlay at the newest revision as
its /workspace. The agent starts the command there with chroot. This keeps the command's files
apart; it is no security barrier, and needs to be none.
"""

import os
import secrets
import shlex
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from computerd import linux
from computerd.command import Command
from computerd.container import Container
from computerd.files.opener import RACES, open_directory
from computerd.files.pending import NOBODY
from computerd.files.syncer import Captured, Syncer, file_errors
from computerd.files.volume import Volume, remove_folder
from computerd.inside.agent import CONTROL
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import Store
from workspaces.store.diff import Change

_COPY_SECONDS = 600


class PrivateOverlay(ExitStack):
    def __init__(self, container: Container, local: Iterable[bytes]) -> None:
        """`local` are the local paths that the container has. Both views share them."""
        super().__init__()
        self._container, self._shared = container, container.volume
        name = f"private-{secrets.token_hex(4)}"
        self.root = f"{CONTROL}/{name}"
        try:
            self._open(name, local)
        except BaseException as error:
            self.close()
            if not isinstance(error, OSError):
                raise
            message = f"The command's private overlay could not be mounted: {error}."
            raise DeskhandError("EUNAVAILABLE", message) from error

    def _open(self, name: str, local: Iterable[bytes]) -> None:
        spec, shared = self._container.spec, self._shared
        limits = self._container.store.limits
        store = self.enter_context(closing(Store(Path(spec.store_path), limits)))
        self.callback(remove_folder, shared.disk / name)
        self.callback(remove_folder, shared.folder / name)
        self._volume = Volume(spec.shape, shared.folder / name, shared.owner, shared)
        self.callback(self._volume.close)
        self.syncer = Syncer(store, self._volume)
        self.callback(self.syncer.tracker.close)
        self._shared_paths = {path for path in local if self._share(path)}
        mountpoint = spec.folder / "control" / name
        mountpoint.mkdir()
        self.callback(mountpoint.rmdir)  # That also takes down the container's mounts on it.
        linux.mount_private_view(
            self._container.mount_namespace, self.root, self._volume.view, self._volume.targets
        )

    def _share(self, path: bytes) -> bool:
        directory, name = paths.split(path)
        above = self._volume.base.get(directory)
        if not (above and above.is_dir) or self._volume.base.get(path):
            return False
        # No link is followed: the container may be changing these names.
        with ExitStack() as opened:
            try:
                parent = opened.enter_context(open_directory(self._shared.view, directory))
                fd = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
                opened.callback(os.close, fd)
            except OSError as error:
                if error.errno in RACES:
                    return False
                raise
            target, mode = self._volume.view / os.fsdecode(path), os.fstat(fd).st_mode
            if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
                return False
            target.mkdir() if stat.S_ISDIR(mode) else target.touch()
            os.utime(target.parent, ns=(above.mtime_ns, above.mtime_ns))
            linux.mount(f"/proc/self/fd/{fd}", target, flags=linux.MS_BIND)
        return True

    def finish(self, command: Command, before_commit: Callable[[list[Change]], None]) -> Captured:
        """Commits the changes or holds them back. They are also held if `before_commit` raises."""
        if not self._volume.is_served():
            command.status = "lost"
        if command.status == "lost":
            return Captured()
        with file_errors():
            if not command.is_to_be_held:
                self.syncer.tracker.scan(NOBODY)
                try:
                    before_commit([change for change, _ in self.syncer.pending.work()])
                except DeskhandError as error:
                    command.error = error
                else:
                    return self.syncer.commit(command.author)
            return self.syncer.hold(command.author(Captured()), command.asked.hold_seconds)

    @contextmanager
    def copying_new_local_paths(self) -> Iterator[None]:
        """Wraps the push that makes their directories, and may remove those that they came from.
        The container copies them itself, so that the host need not trust what is there."""
        saving, placing = [], []
        for number, path in enumerate(sorted(self.syncer.tracker.local - self._shared_paths)):
            target = shlex.quote(paths.absolute(path))
            copy = f"/tmp/.{self.root.rpartition('/')[2]}-{number}"
            saving.append(f"cp -aT {self.root}{target} {copy}")
            placing.append(f'mkdir -p "$(dirname {target})"; cp -aT {copy} {target}')
            placing.append(f"rm -rf {copy}")
        self._run(saving)
        yield
        self._run(placing)

    def _run(self, lines: list[str]) -> None:
        if not lines:
            return
        source, done = paths.raw("\n".join(lines)), threading.Event()

        def listen(message: dict[str, Any] | None, _: bytes) -> None:
            if message is None or message.get("done"):
                done.set()

        request = {"op": "run", "cwd": "/", "env": {}, "output_limit": 0}
        self._container.agent.send(request | {"source_size": len(source)}, source, listen)
        done.wait(_COPY_SECONDS)
