"""One mount, from its start to its end."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyfuse3
import pyfuse3.asyncio

from deskhand.client import AsyncDeskhand
from deskhand.errors import error
from deskhand.fuse import places
from deskhand.fuse.contents import Contents
from deskhand.fuse.editing import Editor
from deskhand.fuse.operations import Operations
from deskhand.fuse.tree import Tree

# Some program waits for each request, and cannot be interrupted meanwhile.
_SILENT_SECONDS = 20
_RETRIES = 1
_WORKERS = 64


@dataclass(frozen=True)
class Options:
    revision: int | str | None  # It is a number, or a snapshot's name.
    is_read_only: bool
    is_trusted: bool
    cache_bytes: int


async def serve(
    name: str,
    given: str,
    options: Options,
    say: Callable[[str], None],
    warn: Callable[[str], None],
) -> int:
    """Returns the exit code, once the folder is unmounted."""
    async with AsyncDeskhand(timeout=_SILENT_SECONDS, retries=_RETRIES) as client:
        workspace, past = client.workspaces.get(name), options.revision
        files = workspace.files
        first = await files.changes()
        if isinstance(past, str):
            past = (await workspace.snapshots.get(past)).revision
        tree = Tree(files, first, past, warn)
        tree.root.take(await files.stat("", revision=past), past)
        is_read_only = options.is_read_only or past is not None or not first.can_write
        with places.cache_folder() as cache:
            disk = places.unsaved_folder()
            if any((unsaved := disk / name).glob("*")):
                warn(f"Files that an earlier mount did not save are in {unsaved}")
            contents = Contents(files, tree, cache, options.cache_bytes)
            editor = Editor(files, tree, contents, unsaved, warn)
            with places.mount_point(given) as folder:
                operations = Operations(
                    tree,
                    contents,
                    editor,
                    folder=folder,
                    disk=disk,
                    is_trusted=options.is_trusted,
                    warn=warn,
                )
                flags = {"default_permissions", "nosuid", "nodev", "subtype=deskhand-mount"}
                flags |= {f"fsname={name}", "ro" if is_read_only else "rw"}
                flags.add("exec" if options.is_trusted else "noexec")
                what = name if past is None else f"Revision {past} of {name}"
                ready = f"{what} is mounted on {folder}{', read-only' * is_read_only}."
                try:
                    code = await _run(operations, folder, flags, lambda: say(ready))
                finally:
                    for node in list(editor.drafts):
                        editor.end_draft(node)
    if editor.kept:
        warn(f"What could not be saved is in {unsaved}")
    return code or int(editor.kept > 0)


async def _run(
    operations: Operations, folder: Path, flags: set[str], on_ready: Callable[[], None]
) -> int:
    """After a signal, the requests that have begun are finished, so no save is cut short."""
    code = 0

    def stop(exit_code: int) -> None:
        nonlocal code
        code = exit_code
        with suppress(asyncio.InvalidStateError):  # A request has just ended the wait for one.
            pyfuse3.terminate()

    loop = asyncio.get_running_loop()
    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)
    for number in numbers:
        loop.add_signal_handler(number, stop, 128 + number)
    pyfuse3.asyncio.enable()
    try:
        pyfuse3.init(operations, str(folder), flags)
    except RuntimeError:
        raise error("EPERM", f"FUSE refused to mount {folder}, for the reason above.") from None
    gone = asyncio.create_task(places.until_unmounted(folder))
    gone.add_done_callback(lambda _: None if gone.cancelled() else stop(0))
    try:
        on_ready()
        # On asyncio, pyfuse3 remembers every worker that it has started, so none is ever ended.
        await pyfuse3.main(min_tasks=_WORKERS, max_tasks=_WORKERS)
    finally:
        for number in numbers:
            loop.add_signal_handler(number, lambda: None)
        pyfuse3.close(unmount=gone.cancel())
    return code
