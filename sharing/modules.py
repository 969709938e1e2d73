"""Artifacts and assets for code in a sandbox: `ws:artifacts`, `ws:assets` and their commands."""

from collections.abc import Callable
from functools import partial
from typing import IO, Any

from computerd.gateway import Caller
from execution.backends.network import DRY_RUN, caller_of
from execution.models import Execution
from isolates.files import OUTSIDE, Files
from isolates.host import Run
from primitives import paths
from primitives.errors import DeskhandError
from sharing.addresses import origin
from sharing.api import fields
from sharing.api.artifacts import render_artifact, render_new, render_summary, render_token
from sharing.api.assets import render_asset
from sharing.services import artifact_tokens, artifacts, assets
from workspaces.access import Action, Actor, Operation
from workspaces.api.parsing import checked
from workspaces.models import Scope, Workspace

Check = Callable[[int], None]  # It refuses a size that is too large.
Copy = Callable[[str, IO[bytes], Check], None]  # It copies a file as the sandbox sees it.


def actor_of(caller: Caller, workspace: Workspace) -> Actor:
    scopes = frozenset([Scope.READ, *[Scope.WRITE] * caller.may_write])
    return Actor(caller.actor, workspace.team_id, scopes, workspace.id)


def _text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise DeskhandError("EINVAL", f"{name} must be a string.")
    return value


def _copy_from_draft(run: Run, files: Files, path: str, file: IO[bytes], check: Check) -> None:
    with run.turn():  # The draft stays locked throughout, so that the copy is of one moment.
        try:
            check(size := files.size_of(path))
        except DeskhandError as error:
            if error.code == OUTSIDE:
                raise DeskhandError("EACCES", error.message) from None
            raise
        while file.tell() < size:
            file.write(files.read(path, file.tell()).data)


class Sharing:
    def __init__(self, workspace: Workspace, caller: Caller, cwd: str, copy: Copy) -> None:
        self._workspace, self._caller, self._cwd, self._copy = workspace, caller, cwd, copy
        self._exec_id, self._actor = caller.execution, actor_of(caller, workspace)

    @classmethod
    def for_isolate(cls, execution: Execution, run: Run, files: Files, cwd: str) -> "Sharing":
        copy = partial(_copy_from_draft, run, files)
        return cls(execution.workspace, caller_of(execution), cwd, copy)

    def exports(self) -> dict[str, dict[str, Callable[..., Any]]]:
        return {
            "artifacts": {
                "create": self.create,
                "get": self.get,
                "list": self.list_all,
                "importArtifact": self.import_url,
                "deleteArtifact": self.delete,
                "createToken": self.create_token,
            },
            "assets": {"publish": self.publish},
        }

    def _refuse_dry_run(self, action: Action, target: str) -> None:
        if self._caller.is_dry_run:
            op = Operation(self._actor, action, self._workspace, target, self._exec_id)
            op.deny("EACCES", DRY_RUN)

    def create(self, name: Any = None, options: Any = None) -> Any:
        """`token: false` leaves out the token, which nothing in the workspace needs."""
        wants_token = options.pop("token", True) if isinstance(options, dict) else True
        asked = checked(fields.NewArtifact, options, name=name)
        self._refuse_dry_run(artifacts.IMPORT if asked["url"] else artifacts.CREATE, name)
        actor, workspace, caller = self._actor, self._workspace, self._caller
        if wants_token:
            made = artifact_tokens.create_with_artifact(actor, workspace, caller, **asked)
            return render_new(*made, origin())
        return render_artifact(artifacts.create(actor, workspace, **asked, caller=caller), origin())

    def import_url(self, name: Any = None, source: Any = None) -> Any:
        options = source if isinstance(source, dict) else {"url": source}
        if not options.get("url"):
            raise DeskhandError("EINVAL", "Give the URL of the repository to import.")
        return self.create(name, options)

    def get(self, name: Any = None) -> Any:
        found = artifacts.read(self._actor, self._workspace, _text(name, "name"), self._exec_id)
        return render_artifact(found, origin())

    def list_all(self) -> Any:
        rows = artifacts.list_artifacts(self._actor, self._workspace, self._exec_id)
        return [render_summary(one, origin()) for one in rows.order_by("name")]

    def delete(self, name: Any = None) -> None:
        self._refuse_dry_run(artifacts.DELETE, _text(name, "name"))
        artifacts.delete(self._actor, self._workspace, name, self._exec_id)

    def create_token(self, name: Any = None, options: Any = None) -> Any:
        asked = checked(fields.NewArtifactToken, options)
        self._refuse_dry_run(artifact_tokens.CREATE, _text(name, "name"))
        asked["execution"] = self._exec_id
        return render_token(*artifact_tokens.create(self._actor, self._workspace, name, **asked))

    def publish(self, path: Any = None, options: Any = None) -> Any:
        whole = path if _text(path, "path").startswith("/") else f"{self._cwd}/{path}"
        asked = checked(fields.NewAsset, options, path=whole)
        asked |= {"copy": partial(self._copy, whole), "execution": self._exec_id}
        self._refuse_dry_run(assets.PUBLISH, paths.absolute(asked["path"]))
        return render_asset(assets.publish(self._actor, self._workspace, **asked), origin())
