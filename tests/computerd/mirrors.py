"""A volume with its syncer, and edits on either side."""

import mmap
import os
import shutil
import tempfile
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from django.conf import settings

from computerd.files.syncer import Syncer
from computerd.files.volume import Volume, remove_folder
from computerd.spec import Shape
from primitives.errors import DeskhandError
from tests.workspaces.store.writing import AUTHOR, folder_in_memory, put, write
from workspaces.store import Store

JOB = frozenset({"job"})


@contextmanager
def mirrored(files, *, is_watched=True, stored=None, local_paths=()):
    with ExitStack() as stack:
        path = stack.enter_context(folder_in_memory()) / "store" / "file"
        shape = Shape(replace(settings.CONTAINER, files=files, disk_bytes=16 << 20))
        stack.callback(remove_folder, folder := Path(tempfile.mkdtemp()))
        volume = stack.enter_context(closing(Volume(shape, folder, os.geteuid())))
        store = stack.enter_context(closing(Store.create(path, AUTHOR)))
        write(store, {b"a/a/a": b"1", b"a/b": b"2", b"b/a": b"3"} | (stored or {}))
        store.limits = replace(store.limits, local_paths=local_paths)
        syncer = Syncer(store, volume)
        if volume.watch and not is_watched:
            volume.watch = volume.watch.close()
        stack.callback(syncer.tracker.close)
        syncer.push(clean=True)
        syncer.tracker.wait_for_tick()
        yield store, volume.view, syncer


def pause_with(*open_files):
    """Stands for the pause of processes that have these files open."""
    return lambda: nullcontext(open_files)


def capture(syncer, running=frozenset()):
    syncer.tracker.scan(running)
    return syncer.commit(lambda _: AUTHOR)


def by_api(store, verb, path, other, data):
    path, other = path.encode(), other.encode()
    change = {
        "write": lambda draft: put(draft, path, data),
        "remove": lambda draft: draft.remove(path, recursive=True),
        "move": lambda draft: draft.move(path, other),
        "link": lambda draft: draft.link(path, other),
        "chmod": lambda draft: draft.chmod(path, 0o700 | len(data)),
    }[verb]
    with suppress(DeskhandError):
        store.edit(AUTHOR, change)


def on_disk(root, verb, path, other, data):
    path, other = root / path, root / other
    with suppress(OSError):
        if verb == "write":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        elif verb == "remove":
            (shutil.rmtree if path.is_dir() else os.unlink)(path)
        elif verb == "chmod":
            path.chmod(0o700 | len(data))
        elif verb == "append":
            with path.open("ab") as file:
                file.write(data)
        elif verb == "append by a passing link":
            os.link(path, root / "passing")
            on_disk(root, "append", "passing", "", data)
            os.unlink(root / "passing")
        elif verb == "map":
            with path.open("r+b") as file, mmap.mmap(file.fileno(), 1) as mapped:
                mapped[0] ^= 1
        elif verb == "symlink":
            path.symlink_to(os.fsdecode(data))
        else:
            (os.rename if verb == "move" else os.link)(path, other)
