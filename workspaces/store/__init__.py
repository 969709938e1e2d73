"""A workspace's file tree and its history, in one SQLite file. Nothing here knows of Django.

Each row of an inode or a directory entry has the revisions at which it was born and died
(`schema`), so a `RevisionTree` reads any revision with no replay. File contents are chunks, stored
by hash. A `Layer` holds changes in memory over a revision, and a `Draft` adds file system verbs,
with its new contents in `Staging`. Every change ends in `commit.write_revision`. If the head has
moved meanwhile, the change is first made a `diff` and applied again by `merge`.

`replay` has undo, restore and apply. `collection` expires revisions, `thinning` folds those of
jobs, and `purge` removes a path from all of them; a reader's `pins` keep its revision.
docs/store-format.md specifies the file, and `fsck` checks it against that.
"""

from primitives.errors import DeskhandError
from workspaces.store.draft import Draft
from workspaces.store.limits import Limits
from workspaces.store.revisions import Author, Revision, RevisionTree
from workspaces.store.store import Store
from workspaces.store.tree import Entry, Tree

__all__ = [
    "Author",
    "DeskhandError",  # Operators' trusted modules import it from here, as documented.
    "Draft",
    "Entry",
    "Limits",
    "Revision",
    "RevisionTree",
    "Store",
    "Tree",
]
