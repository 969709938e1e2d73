"""write, edit, delete and publish."""

from typing import Any

from rest_framework import serializers

from primitives import paths
from sharing.api.assets import render_asset
from sharing.services import assets
from toolkit.definition import Arguments, Context, Outcome, Tool, counted, cut, shown
from workspaces.api.entries import render_written
from workspaces.api.fs import EncodingName
from workspaces.api.parsing import Bytes, Text, WorkspacePath
from workspaces.services import uploads, writing
from workspaces.store import edits, text

_MOST_EDITS = 100


class _Path(Arguments):
    path = WorkspacePath(help_text="Relative to /workspace, or absolute.")


class _Write(_Path):
    content = Bytes(help_text="The whole file.")


def _write(context: Context, path: bytes, content: bytes) -> Outcome:
    upload = uploads.FileUpload(context.actor, context.workspace, path, size=len(content))
    upload.write(content)
    written = upload.finish()
    verb = "Created" if upload.creates else "Replaced"
    facts = f"{counted(len(content), 'byte')}, revision {written.revision.number}"
    race = " Another writer's change was overwritten." * bool(written.revision.conflicts)
    return Outcome(f"{verb} {shown(written.entry.path)} ({facts}).{race}", render_written(written))


class _Replacement(Arguments):
    old_text = Text(allow_blank=True, help_text="Must occur exactly once in the file.")
    new_text = Text(allow_blank=True)


class _Edit(_Path):
    edits = serializers.ListField(child=_Replacement(), min_length=1, max_length=_MOST_EDITS)
    encoding = EncodingName("The one that you gave to read, if any.")


def _edit(context: Context, path: bytes, **asked: Any) -> Outcome:
    wanted = [edits.Edit(**one) for one in asked["edits"]]
    written, edited = writing.edit(
        context.actor, context.workspace, path, wanted, asked["encoding"]
    )
    number, whole = written.revision.number, edited.diff(written.entry.path)
    rows = [f"Edited {shown(written.entry.path)} (revision {number})."]
    if not (encoding := edited.before.encoding).is_utf8:
        rows.append(f"{text.notice(encoding)} New text was written in it.")
    rows += [f"edits[{n}] matched only loosely: check the diff." for n in edited.loose]
    rows.append(diff := cut(whole, context.room))
    if diff != whole:
        rows.append(f'[The diff is cut. For all of it, call diff with {{"revision": {number}}}.]')
    data = {"diff": diff, "truncated": diff != whole, "loose": edited.loose}
    data["encoding"] = encoding.name
    return Outcome("\n".join(rows), render_written(written) | data)


class _Delete(_Path):
    recursive = serializers.BooleanField(default=False, help_text="For a directory with contents.")


def _delete(context: Context, path: bytes, recursive: bool) -> Outcome:
    revision, entry = writing.delete(context.actor, context.workspace, path, recursive=recursive)
    data = {"path": paths.absolute(entry.path), "revision": revision.number}
    return Outcome(f"Deleted {shown(entry.path)} (revision {revision.number}).", data)


class _Publish(_Path):
    expires_in = serializers.IntegerField(
        min_value=1,
        max_value=assets.LONGEST_SECONDS,
        default=assets.USUAL_SECONDS,
        help_text="Seconds.",
    )


def _publish(context: Context, path: bytes, expires_in: int) -> Outcome:
    asset = assets.publish(context.actor, context.workspace, path, expires_in)
    data = dict(render_asset(asset, context.origin))
    return Outcome(f"{data['url']}\nIt expires at {data['expires_at']}.", data)


_WRITTEN = "{ path: string; revision: number }"
WRITE = Tool(
    "write",
    uploads.WRITE,
    _Write,
    _write,
    "Create a file, or replace one whole, as UTF-8. Missing directories are made. To change part "
    "of a file, use edit.",
    _WRITTEN,
)
EDIT = Tool(
    "edit",
    writing.EDIT,
    _Edit,
    _edit,
    "Replace pieces of text in a file, and get the diff. Each old_text is looked for in the file "
    "as it is now, not after the other edits, and no two may overlap. Include enough around it to "
    "make it unique, and leave out the line numbers that read shows. All edits are made or none "
    "is. The file keeps its encoding and line ends.",
    "{ path: string; revision: number; diff: string; encoding: string }",
)
DELETE = Tool(
    "delete",
    writing.DELETE,
    _Delete,
    _delete,
    "Delete a file, a link or a directory. undo brings it back.",
    _WRITTEN,
)
PUBLISH = Tool(
    "publish",
    assets.PUBLISH,
    _Publish,
    _publish,
    "Get an expiring link to a copy of a file, to hand to a person. Anyone who has the link can "
    "open it, with no sign-in.",
    "{ url: string; expires_at: string }",
)
