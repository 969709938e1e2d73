"""Artifacts and assets for code in an isolate: `ws:artifacts`, `ws:assets` and their commands."""

from collections.abc import Callable
from typing import IO, Any

from execution.egress import sandbox
from execution.models import Commit, Execution
from execution.sharing.addresses import origin
from execution.sharing.api import fields
from execution.sharing.api.artifacts import render_new, render_token
from execution.sharing.api.assets import render_asset
from execution.sharing.inside import DRY_RUN
from execution.sharing.services import artifact_tokens, artifacts, assets
from isolates.files import Files
from isolates.host import Run
from workspaces.access import Action, Actor, Operation
from workspaces.api.errors import sentences
from workspaces.api.parsing import StrictFields
from workspaces.models import Scope
from workspaces.store import DeskhandError, paths


def checked(shape: type[StrictFields], options: Any, **given: Any) -> dict[str, Any]:
    """As the API would, for options in camelCase too."""
    if not isinstance(options, dict | None):
        raise DeskhandError("EINVAL", "Its options must be an object.")
    named = {
        "".join(f"_{c.lower()}" if c.isupper() else c for c in name): value
        for name, value in (options or {}).items()
    }
    if not (found := shape(data=named | given)).is_valid():
        raise DeskhandError("EINVAL", " ".join(sentences(found.errors))[:1000])
    return dict(found.validated_data)


def _text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise DeskhandError("EINVAL", f"{name} must be a string.")
    return value


class Sharing:
    def __init__(self, execution: Execution, run: Run, files: Files, cwd: str) -> None:
        self._execution, self._run, self._files, self._cwd = execution, run, files, cwd
        self._workspace, self._name = execution.workspace, execution.name
        scopes = frozenset([Scope.READ, *[Scope.WRITE] * execution.may_write])
        self._actor = Actor(execution.actor, self._workspace.team_id, scopes, self._workspace.id)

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
        if self._execution.commit == Commit.NEVER:
            op = Operation(self._actor, action, self._workspace, target, self._name)
            raise op.deny(DeskhandError("EACCES", DRY_RUN))
        return self._actor

    def create(self, name: Any = None, options: Any = None) -> Any:
        """With `token: false` it makes none. Nothing in the workspace needs one."""
        wants_token = options.pop("token", True) if isinstance(options, dict) else True
        asked = checked(fields.NewArtifact, options, name=name)
        actor = self._to_do(artifacts.IMPORT if asked["url"] else artifacts.CREATE, name)
        caller = sandbox.caller_of(self._execution)
        made = artifacts.create(actor, self._workspace, **asked, caller=caller)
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

        def copy(file: IO[bytes], check: Callable[[int], None]) -> None:
            with self._run.turn():  # For all of it, so that the copy is of one moment.
                check(size := self._files.size_of(whole))
                while file.tell() < size:
                    file.write(self._files.read(whole, file.tell()).data)

        actor = self._to_do(assets.PUBLISH, paths.absolute(asked["path"]))
        made = assets.publish(actor, self._workspace, **asked, copy=copy, execution=self._name)
        return render_asset(made, origin())
