import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from workspaces.store import Author

AUTHOR = Author("tester", "file.write")


@contextmanager
def folder_in_memory():
    """A store there waits for no fsync. Where memory is short, the folder is on disk."""
    has_room = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 1 << 30
    with tempfile.TemporaryDirectory(dir="/dev/shm" if has_room else None) as folder:
        yield Path(folder)


def put(draft, path, data=b""):
    return draft.write(path, draft.staging.add([data]), parents=True)


def write(store, files):
    return store.edit(AUTHOR, lambda draft: [put(draft, *item) for item in files.items()])[0]


def read(store, path, revision=None):
    tree = store.tree(revision)
    return b"".join(tree.read(tree.find_file(path).node))


def count(store, table):
    return store.db.value(f"SELECT count(*) FROM {table}")
