"""Artifacts and assets for code in a sandbox: `ws:artifacts`, `ws:assets` and their commands."""

from collections.abc import Callable
from functools import partial
from typing import IO, Any

from computerd.gateway import Caller
from execution.models import Execution
from execution.network import DRY_RUN, caller_of
from isolates.files import OUTSIDE, Files
from isolates.host import Run
from primitives import paths
from primitives.errors import DeskhandError
from sharing.addresses import origin
from sharing.api import fields
from sharing.api.artifacts import render_new, render_token
from sharing.api.assets import render_asset
from sharing.services import artifact_tokens, artifacts, assets
from workspaces.access import Action, Actor, Operation
from workspaces.api.parsing import checked
from workspaces.models import Scope, Workspace

Check = Callable[[int], None]  # Refuses a size that is too large.
Copy = Callable[[str, IO[bytes], Check], None]  # Writes out a file as the sandbox sees it.


def actor_of(caller: Caller, workspace: Workspace) -> Actor:
    scopes = frozenset([Scope.READ, *[Scope.WRITE] * caller.may_write])
    return Actor(caller.actor, workspace.team_id, scopes, workspace.id)


def _text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise DeskhandError("EINVAL", f"{name} must be a string.")
    return value


def _copy_from_draft(run: Run, files: Files, path: str, file: IO[bytes], check: Check) -> None:
    with run.turn():  # For all of it, so that the copy is of one moment.
        try:
            check(size := files.size_of(path))
        except DeskhandError as error:
            raise (
                DeskhandError("EACCES", error.message) if error.code == OUTSIDE else error
            ) from None
        while file.tell() < size:
            file.write(files.read(path, file.tell()).data)


class Sharing:
    def __init__(self, workspace: Workspace, caller: Caller, cwd: str, copy: Copy) -> None:
        self._workspace, self._caller, self._cwd, self._copy = workspace, caller, cwd, copy
        self._name, self._actor = caller.execution, actor_of(caller, workspace)

    @classmethod
    def for_isolate(cls, execution: Execution, run: Run, files: Files, cwd: str) -> "Sharing":
        copy = partial(_copy_from_draft, run, files)
        return cls(execution.workspace, caller_of(execution), cwd, copy)

    def exports(self) -> dict[str, dict[str, Callable[..., Any]]]:
        return {
            "artifacts": {
                "create": self.create,
                "get": self.get,
                "list": self.listing,
                "importArtifact": self.copy,
                "deleteArtifact": self.delete,
                "createToken": self.token,
            },
            "assets": {"publish": self.publish},
        }

    def _to_do(self, action: Action, target: str) -> Actor:
        if self._caller.is_dry_run:
            op = Operation(self._actor, action, self._workspace, target, self._name)
            op.deny("EACCES", DRY_RUN)
        return self._actor

    def create(self, name: Any = None, options: Any = None) -> Any:
        """With `token: false` it makes none. Nothing in the workspace needs one."""
        wants_token = options.pop("token", True) if isinstance(options, dict) else True
        asked = checked(fields.NewArtifact, options, name=name)
        actor = self._to_do(artifacts.IMPORT if asked["url"] else artifacts.CREATE, name)
        made = artifacts.create(actor, self._workspace, **asked, caller=self._caller)
        if not wants_token:
            return fields.ArtifactReply(artifacts.described(made, origin(), with_refs=True)).data
        token = artifact_tokens.create(actor, self._workspace, name, execution=self._name)
        return render_new(made, *token, origin())

    def copy(self, name: Any = None, source: Any = None) -> Any:
        options = source if isinstance(source, dict) else {"url": source}
        if not options.get("url"):
            raise DeskhandError("EINVAL", "Give the URL of the repository to import.")
        return self.create(name, options)

    def get(self, name: Any = None) -> Any:
        found = artifacts.read(self._actor, self._workspace, _text(name, "name"), self._name)
        return fields.ArtifactReply(artifacts.described(found, origin(), with_refs=True)).data

    def listing(self) -> Any:
        rows = artifacts.list_artifacts(self._actor, self._workspace, self._name).order_by("name")
        return [fields.ArtifactSummary(artifacts.described(one, origin())).data for one in rows]

    def delete(self, name: Any = None) -> None:
        actor = self._to_do(artifacts.DELETE, _text(name, "name"))
        artifacts.delete(actor, self._workspace, name, self._name)

    def token(self, name: Any = None, options: Any = None) -> Any:
        asked = checked(fields.NewArtifactToken, options)
        actor = self._to_do(artifact_tokens.CREATE, _text(name, "name"))
        return render_token(
            *artifact_tokens.create(actor, self._workspace, name, **asked, execution=self._name)
        )

    def publish(self, path: Any = None, options: Any = None) -> Any:
        whole = path if _text(path, "path").startswith("/") else f"{self._cwd}/{path}"
        asked = checked(fields.NewAsset, options, path=whole)
        copy = partial(self._copy, whole)
        actor = self._to_do(assets.PUBLISH, paths.absolute(asked["path"]))
        made = assets.publish(actor, self._workspace, **asked, copy=copy, execution=self._name)
        return render_asset(made, origin())
