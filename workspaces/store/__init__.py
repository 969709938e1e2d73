"""The SQLite file tree. Plain Python: nothing here knows of Django."""

from primitives.errors import DeskhandError
from workspaces.store.draft import Draft
from workspaces.store.limits import Limits
from workspaces.store.revisions import Author, Revision, RevisionTree
from workspaces.store.store import Store
from workspaces.store.tree import Entry, Tree

__all__ = [
    "Author",
    "DeskhandError",
    "Draft",
    "Entry",
    "Limits",
    "Revision",
    "RevisionTree",
    "Store",
    "Tree",
]
