"""A workspace's file tree and its history, in one SQLite file."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from primitives import disk
from primitives.errors import DeskhandError
from telemetry import spans
from workspaces.store import mounts, schema
from workspaces.store.commit import write_revision
from workspaces.store.database import Database, damaged
from workspaces.store.diff import Change, diff_layers
from workspaces.store.draft import Draft
from workspaces.store.layer import Layer
from workspaces.store.limits import Limits
from workspaces.store.merge import merge, split_by_mounts
from workspaces.store.nodes import DIRECTORY, ROOT
from workspaces.store.pins import Pins
from workspaces.store.revisions import (
    BY_JOBS,
    Author,
    Revision,
    RevisionTree,
    insert_revision,
    select_revisions,
)
from workspaces.store.staging import Staging, discard_abandoned
from workspaces.store.tree import Tree

T = TypeVar("T")


class Store:
    """A store serves one thread at a time. Any number may be open on one file, in any process."""

    def __init__(self, path: Path, limits: Limits | None = None) -> None:
        self.db = Database(path)
        self.limits = limits or Limits()
        self.pins = Pins(path)

    @classmethod
    def create(cls, path: Path, author: Author) -> "Store":
        """Makes an empty tree, which is revision 0."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600, exist_ok=False)
        now = time.time_ns()
        with closing(Database(path, create=True)) as db:
            with db.transaction():
                db.upgrade()
                db.rows(f"PRAGMA application_id={schema.APPLICATION_ID}")
                db.rows(
                    "INSERT INTO inodes VALUES (?, ?, 0, ?, ?, ?, 0, x'', 1)",
                    (ROOT, schema.FOREVER, DIRECTORY, 0o755, now),
                )
                insert_revision(db, Revision(0, now, 0, 0, ROOT + 1, author))
            db.rows("PRAGMA journal_mode=WAL")
        for made in (path, path.parent, path.parent.parent):
            disk.sync(made)
        return cls(path)

    def close(self) -> None:
        self.pins.close()
        self.db.close()

    def head(self) -> Revision:
        found = select_revisions(self.db, "ORDER BY number DESC LIMIT 1")
        if not found:
            raise damaged("it has no revisions")
        return found[0]

    def revisions_after(self, number: int, limit: int = 1000) -> list[Revision]:
        return select_revisions(
            self.db, "WHERE number > ? ORDER BY number LIMIT ?", (number, limit)
        )

    def revisions_since(self, time_ns: int) -> list[Revision]:
        last = "SELECT number FROM revisions WHERE time_ns < ? ORDER BY number DESC LIMIT 1"
        return select_revisions(self.db, f"WHERE number > ({last}) ORDER BY number", (time_ns,))

    def revisions_of(self, execution: str) -> list[Revision]:
        """There are several if it was committed as it went, or applied in parts."""
        return select_revisions(self.db, "WHERE execution = ? ORDER BY number", (execution,))

    def undos_of(self, execution: str) -> list[Revision]:
        undoes_it = "operation = 'exec.undo' AND json_extract(detail, '$.of_execution') = ?"
        return select_revisions(self.db, f"WHERE {undoes_it} ORDER BY number", (execution,))

    def revision_of(self, execution: str) -> Revision | None:
        return next(reversed(self.revisions_of(execution)), None)

    def newest_but_jobs(self) -> Revision:
        newest = "WHERE operation != ? ORDER BY number DESC LIMIT 1"
        return select_revisions(self.db, newest, (BY_JOBS,))[0]

    def tree(self, number: int | None = None) -> RevisionTree:
        """It cannot expire until its pin is let go, or the store is closed."""
        revision = self.head()
        if number is not None and not 0 <= number <= revision.number:
            message = f"There is no revision {number}; the newest is {revision.number}."
            raise DeskhandError("ENOENT", message)
        wanted = revision.number if number is None else number
        if self.pins.pin(wanted) or wanted != revision.number:
            found = select_revisions(self.db, "WHERE number = ?", (wanted,))
            if not found and number is None:
                return self.tree()
            if not found:
                message = f"Revision {wanted} has expired."
                if (following := self.revisions_after(wanted, 1)[0]).since < wanted:
                    message += f" It was a job's, and is now part of revision {following.number}."
                raise DeskhandError("EEXPIRED", message)
            revision = found[0]
        return RevisionTree(self.db, self.limits, self.pins, revision)

    def tree_before(self, number: int) -> RevisionTree:
        """Returns the tree that a revision changed. For revision 0, that is its own empty tree."""
        since = self.tree(number).revision.since
        try:
            return self.tree(since)
        except DeskhandError as error:
            if error.code == "EEXPIRED":
                if select_revisions(self.db, "WHERE number = ?", (number,))[0].since != since:
                    return self.tree_before(number)  # It has just been thinned.
                error.message = f"Revision {since} has expired, so {number} has no diff or undo."
            raise

    def learn_mounts(self) -> None:
        """Trees that are made from here on know of mounts that are newer than `limits`."""
        table = mounts.announced(self.db.path)
        if table is not None and table != self.limits.mounted:
            self.limits = replace(self.limits, mounted=table)

    def last_purge(self) -> int:
        return int(self.db.value("SELECT purged FROM state"))

    def require_unpurged(self, since: int) -> None:
        """Work that began earlier may refer to contents that are gone."""
        if self.last_purge() > since:
            message = "A path was purged from the workspace meanwhile. Nothing was kept."
            raise DeskhandError("ECONFLICT", message)

    def stored_bytes(self) -> int:
        return self.db.stored_bytes()

    def staging(self) -> Staging:
        return Staging(self.db, self.limits, self.head().number)

    @contextmanager
    def draft(self) -> Iterator[Draft]:
        """Holds no lock. Whatever is not committed when the block ends is dropped."""
        self.learn_mounts()
        tree = self.tree()
        with closing(Staging(self.db, self.limits, tree.number)) as staging:
            yield Draft(tree, staging)

    def commit(self, draft: Draft, author: Author) -> Revision:
        """The revision is on disk when this returns. A draft is committed once."""
        with spans.span("commit", operation=author.operation):
            return self._commit(draft, author)

    def _commit(self, draft: Draft, author: Author) -> Revision:
        draft.seal()
        with self.db.transaction():
            self.learn_mounts()
            knows_mounts = self.limits.mounted == draft.limits.mounted
            if self.head().number == draft.base.number and knows_mounts:
                draft.staging.keep()
                return write_revision(draft, author, draft.conflicts)
            self.require_unpurged(draft.base.number)
        changes = diff_layers(Layer(draft.base), draft)
        return self.commit_changes(changes, draft, draft.staging.keep, author, draft.base.number)

    def commit_changes(
        self,
        changes: Sequence[Change],
        source: Tree,
        keep: Callable[[], None],
        author: Author,
        since: int,
        conflicts: Iterable[bytes] = (),
    ) -> Revision:
        """Merges a diff that leads to `source` into the head, whatever that is by now. `keep`
        stores its contents. `since` is the head from when the work began, and `conflicts` are
        those that its maker knows of."""
        with self.db.transaction():
            self.require_unpurged(since)
            self.learn_mounts()
            for change in split_by_mounts(self.limits.mounts, changes)[1]:
                if not change.is_directory_time:
                    raise self.limits.mounts.refusal(change.path)
            layer = Layer(self.tree())
            conflicts = sorted({*merge(layer, changes, source), *conflicts})
            keep()
            return write_revision(layer, author, conflicts)

    def edit(
        self, author: Author, change: Callable[[Draft], T], staging: Staging | None = None
    ) -> tuple[Revision, T]:
        """Runs `change` on the head under the write lock, so that what it checks still holds
        when it commits. Stage large contents beforehand."""
        with (
            spans.span("commit", operation=author.operation),
            closing(staging or self.staging()) as staged,
            self.db.transaction(),
        ):
            self.learn_mounts()
            draft = Draft(self.tree(), staged)
            result = change(draft)
            return self._commit(draft, author), result

    def discard_abandoned_drafts(self) -> None:
        discard_abandoned(self.db)
