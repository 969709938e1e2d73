"""One request of git's smart HTTP protocol, whether it came to the web server or the gateway."""

import logging
import re
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple
from uuid import UUID
from weakref import WeakKeyDictionary

from django.utils import timezone

from audit.models import Outcome
from primitives.errors import DeskhandError
from sharing import hosting
from sharing.bare import MOST_PACK_FILES
from sharing.models import Artifact
from sharing.services import artifacts
from workspaces.access import Action, Actor, Operation
from workspaces.models import Scope, Workspace
from workspaces.placement import placement

log = logging.getLogger(__name__)

FETCH = Action("artifact.fetch", (Scope.READ, Scope.WRITE), either=True)
PUSH = Action("artifact.push", (Scope.WRITE,))

ADDRESS = re.compile(
    r"/git/(?P<workspace>[0-9a-f]{32})/(?P<name>[\w.-]{1,64}?)(?:\.git)?/"
    r"(?P<verb>info/refs|git-upload-pack|git-receive-pack)",
    re.ASCII,
)
_ACTIONS = {"git-upload-pack": FETCH, "git-receive-pack": PUSH}
_REQUEST_BYTES = 16 << 20  # This limits everything but the pack.
_MOST_AT_ONCE = 16

_spools: WeakKeyDictionary[IO[bytes], UUID] = WeakKeyDictionary()
_lock = threading.Lock()


class Answer(NamedTuple):
    content_type: str
    size: int
    file: IO[bytes]


class Transfer:
    """A transfer ends with `finish`, `abort` or any error. The request and the reply are spooled
    whole, so a slow client holds no lock."""

    def __init__(
        self,
        authenticate: Callable[[], Actor],
        address: re.Match[str],
        method: str,
        query: str,
        is_gzipped: bool,
        execution: str = "",
        admit: Callable[[Actor], None] | None = None,
    ) -> None:
        """`authenticate` runs again after the upload, in case the token was revoked meanwhile."""
        self._authenticate, self._is_gzipped, self._verb = authenticate, is_gzipped, address["verb"]
        self._is_listing = self._verb == "info/refs"
        self._service = query.removeprefix("service=") if self._is_listing else self._verb
        actor, action = authenticate(), _ACTIONS.get(self._service)
        if admit:
            admit(actor)
        if action is None or method != ("GET" if self._is_listing else "POST"):
            raise DeskhandError("EINVAL", "This server speaks only git's smart HTTP protocol.")
        rows = Workspace.objects.filter(pk=UUID(address["workspace"]), deleted_at=None)
        if (workspace := rows.first()) is None or not actor.sees(workspace):
            message = f"There is no artifact named {address['name']}."
            Operation(actor, action, target=address["name"]).deny("ENOENT", message)
        self._op = Operation(actor, action, workspace, address["name"], execution)
        self._op.check()
        self._open = ExitStack()
        try:
            placement.fetch(workspace)
            self._artifact = artifacts.find(workspace, address["name"])
            self._body = self._spool()
        except Exception as error:
            self.abort(error)
            raise
        self._most = _REQUEST_BYTES
        self._refusal = hosting.too_large(0)
        if self._verb == "git-receive-pack":
            room, self._refusal = artifacts.room_of(workspace)
            self._most += max(room, 0)

    def _spool(self, *, is_admitted: bool = False) -> IO[bytes]:
        """Spool files take disk that no quota counts, so a workspace may have only so many."""
        with _lock:
            owner = self._artifact.workspace_id
            others = sum(not file.closed for file, pk in _spools.items() if pk == owner)
            if others >= _MOST_AT_ONCE and not is_admitted:
                limit = f"{_MOST_AT_ONCE} transfers at once"
                raise DeskhandError("EAGAIN", f"A workspace's artifacts take {limit}. Try again.")
            file = self._open.enter_context(tempfile.TemporaryFile(dir=hosting.scratch_folder()))  # noqa: SIM115
            _spools[file] = owner
        return file

    def abort(self, reason: Exception) -> None:
        """Only the first call writes an event, since a caller may abort what has failed."""
        self._open.close()
        if not self._op.is_recorded:
            self._op.is_recorded = True
            self._op.record_failure(reason)

    def write(self, data: bytes) -> None:
        if self._body.tell() + len(data) > self._most:
            error = DeskhandError("EDQUOT", self._refusal)
            self.abort(error)
            raise error
        self._body.write(data)

    def finish(self) -> Answer:
        try:
            out = self._spool(is_admitted=True)
            self._body.seek(0)
            self._authenticate()
            self._op.check_again()
            self._work(out)
        except Exception as error:
            self.abort(error)
            raise
        self._body.close()
        kind = "advertisement" if self._is_listing else "result"
        size = out.seek(0, 2)
        out.seek(0)
        return Answer(f"application/x-{self._service}-{kind}", size, out)

    def _work(self, out: IO[bytes]) -> None:
        """Only a round that moves objects or refs gets an event."""
        op, folder, zipped = self._op, self._artifact.folder, self._is_gzipped
        if self._verb != "git-receive-pack":
            with hosting.locked(folder, to_change=False):
                if self._is_listing:
                    hosting.run("advertise", folder, None, out, service=self._service)
                else:
                    op.detail = hosting.run(self._verb, folder, self._body, out, is_gzipped=zipped)
            artifacts.wait_replicated(self._artifact.workspace)
            if op.detail or (self._is_listing and op.action is FETCH):
                op.record()
            return
        with (
            artifacts.changing(self._artifact.workspace) as room,
            hosting.locked(folder, to_change=True),
        ):
            more = {"room": room.most_bytes, "too_large": room.refusal, "is_gzipped": zipped}
            row = Artifact.objects.filter(pk=self._artifact.pk)
            try:
                op.detail = hosting.run(self._verb, folder, self._body, out, room.refusal, **more)
                if not op.detail:
                    return
                if op.detail["updated"]:
                    row.update(pushed_at=timezone.now())
                op.record(Outcome.ALLOWED if op.detail["updated"] else Outcome.ERROR)
                _repack(folder, op.detail)
            finally:
                row.update(size=hosting.size_of(folder))


def _repack(folder: Path, pushed: dict[str, Any]) -> None:
    """The push has landed, so a failure here is only logged."""
    moves = [(one["from"], one["to"]) for one in pushed["refs"].values()]
    is_partial = bool(pushed["refused"]) or len(moves) < pushed["updated"]
    has_many_packs = len(hosting.pack_files_of(folder)) > MOST_PACK_FILES
    if is_partial or any(old.strip("0") for old, _ in moves) or has_many_packs:
        try:
            hosting.run("repack", folder, None, None, moves=moves, is_partial=is_partial)
        except DeskhandError as error:
            log.warning("The artifact in %s was not repacked: %s", folder, error)
