"""A workspace's container: a spare that has been given its store and its network."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from computerd import linux, memory, runtimes
from computerd.agent_connection import optional_int
from computerd.client import DIRECT_MARK, PID_FILE
from computerd.files import inotify
from computerd.files.attribution import Attribution, Span
from computerd.files.fanotify import Fanotify
from computerd.files.syncer import Syncer
from computerd.files.volume import remove_folder
from computerd.files.watch import Watch
from computerd.inside import open_files
from computerd.inside.open_files import OpenFile
from computerd.proxy_listener import ProxyListener
from computerd.runtimes import cgroups
from computerd.runtimes.runtime import MEMINFO
from computerd.spare import Spare
from computerd.spec import Spec
from primitives import paths
from workspaces.store import Store
from workspaces.store.allowance import check_announced


def remove_leftovers(folder: Path) -> None:
    """Takes down the container and its mounts, even after a crash. The caller holds the lock."""
    for runtime in runtimes.RUNTIMES.values():
        runtime.remove_leftovers(folder)
    remove_folder(folder)


def _open_file(path: Any, pid: Any, mark: Any, line: Any, is_written: Any, ran: Any) -> OpenFile:
    path = paths.text(paths.plain(paths.raw(str(path))))
    mark, ran = optional_int(mark), optional_int(ran)
    return OpenFile(path, int(pid), mark, str(line)[:500], bool(is_written), ran)


def _span(start: Any, end: Any, ran: Any, forked: Any) -> Span:
    marks = (frozenset(map(optional_int, listed)) for listed in (ran, forked))
    return Span(float(start), float(end), *marks)


class Container:
    def __init__(self, spare: Spare, spec: Spec) -> None:
        self.spec, self._spare = spec, spare
        self.runtime, self.volume, self.agent = spare.runtime, spare.volume, spare.agent
        self.halt = spare.halt
        self.image = spec.system.image or spare.image
        self.proxy_listener: ProxyListener | None = None
        if network := spec.network:
            for path in Path(network.files).iterdir():
                shutil.copyfile(path, spare.control / path.name)
            if spare.proxy_port:
                self.proxy_listener = ProxyListener(spare.proxy_port, network)
            if network.is_direct:
                (spec.folder / DIRECT_MARK).write_text(network.backend)
        path = Path(spec.store_path)
        self.store = Store(path, replace(spec.limits, check_team=partial(check_announced, path)))
        self.syncer = Syncer(self.store, self.volume, Attribution(self.volume, self.activity))
        self.syncer.push(clean=True)
        if isinstance(self.volume.watch, Fanotify):
            self.volume.watch.start_reading()
        (spec.folder / PID_FILE).write_text(str(pid := spare.pid))
        # Only then can a command get a private overlay.
        self.can_overlay = self.volume.mode == "fuse" and linux.can_copy_mounts()
        if self.can_overlay:
            self.mount_namespace = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
        self._proc: str | None = None  # This is its own /proc, unless that is another user's.
        with suppress(OSError):
            self._proc = f"/proc/self/fd/{os.open(f'/proc/{pid}/root/proc', os.O_DIRECTORY)}"
        # In a group shared with the server, another's kill would be counted.
        group = memory.group_of(pid)
        self._memory = group if group != memory.group_of("self") else None
        self._chowned_at: tuple[Watch | None, int | None] = self.volume.watch, 0
        if self.proxy_listener:
            self.proxy_listener.start()

    def is_healthy(self) -> bool:
        return self.agent.is_alive and self.volume.is_healthy()

    def show_memory_in_use(self) -> None:
        if self._memory:
            with suppress(OSError), (self._spare.control / MEMINFO).open("r+b") as file:
                file.write(memory.meminfo(self.spec.options.memory_bytes, self._memory))

    def oom_kills(self) -> int:
        return cgroups.oom_kills(self._memory) if self._memory else 0

    def is_over_disk_limit(self) -> bool:
        used = self.volume.unenforced_bytes() + self.runtime.unenforced_bytes()
        return used > self.spec.options.disk_bytes

    def chown_to_host(self) -> None:
        """Makes /workspace readable for a server that is not root, where the runtime needs that."""
        if not (self.runtime.needs_chown and self.agent.is_alive):
            return
        watch = self.volume.watch
        count = watch.count() if isinstance(watch, inotify.Inotify) else None
        if count is None or (watch, count) != self._chowned_at:
            with self.volume.own_writes(lambda mask, _: mask == inotify.ATTRIBUTES, is_alone=False):
                self.agent.ask({"op": "chown_to_host"})
            self._chowned_at = watch, count

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Both ways of pausing end with computerd, so a crash leaves no container frozen."""
        if self.runtime.freezer:
            with cgroups.frozen(self.runtime.freezer):
                yield
            return
        with self.signalled_to_pause():
            yield

    @contextmanager
    def paused_with_open_files(self) -> Iterator[list[OpenFile]]:
        # Where the host cannot read /proc, the agent lists the files. The freezer would stop it.
        with self.paused() if self._proc else self.signalled_to_pause():
            yield self.open_files()

    def try_pause(self) -> str | None:
        """Says by what means it paused, if it did."""
        with suppress(OSError), self.paused():
            if (freezer := self.runtime.freezer) is None:
                return "SIGSTOP"
            return "its control group" if cgroups.is_frozen(freezer) else None
        return None

    @contextmanager
    def signalled_to_pause(self) -> Iterator[None]:
        """Unlike the freezer, this spares the helper that reads the system files."""
        self.agent.ask({"op": "pause"})
        try:
            yield
        finally:
            self.agent.send({"op": "resume"})

    def open_files(self) -> list[OpenFile]:
        """The host reads /proc itself where it can, since a process can hide from the agent."""
        if self._proc:
            return open_files.below(self.volume.targets, self._proc)
        request = {"op": "open_files", "tops": self.volume.targets}
        return self.agent.rows(request, "files", _open_file)

    def activity(self, goes_on: bool) -> list[Span]:
        if not self.agent.is_alive:
            return []
        return self.agent.rows({"op": "activity", "goes_on": goes_on}, "spans", _span)

    def close(self) -> None:
        self._spare.close()
        self.syncer.tracker.close()
        self.store.close()
