"""The tools `write`, `edit` and `delete`."""

from typing import Any

from rest_framework import serializers

from primitives import paths
from toolkit.definition import Arguments, Context, Outcome, plural, quoted, tool, truncate
from workspaces.api.entries import render_written
from workspaces.api.fs import EncodingName
from workspaces.api.parsing import Bytes, Text, WorkspacePath
from workspaces.services import uploads, writing
from workspaces.store import edits, text

_MOST_EDITS = 100
_WRITTEN = "{ path: string; revision: number }"
_EDITED = "{ path: string; revision: number; diff: string; encoding: string }"


class OnePath(Arguments):
    path = WorkspacePath(help_text="Relative to /workspace, or absolute.")


class _Write(OnePath):
    content = Bytes(help_text="The whole file.")


@tool(uploads.WRITE, _Write, returns=_WRITTEN)
def write(context: Context, path: bytes, content: bytes) -> Outcome:
    """Create a file, or replace one whole, as UTF-8. Missing directories are made. To change part
    of a file, use edit."""
    upload = uploads.FileUpload(context.actor, context.workspace, path, size=len(content))
    upload.write(content)
    written = upload.finish()
    verb = "Created" if upload.creates else "Replaced"
    facts = f"{plural(len(content), 'byte')}, revision {written.revision.number}"
    race = " Another writer's change was overwritten." * bool(written.revision.conflicts)
    return Outcome(f"{verb} {quoted(written.entry.path)} ({facts}).{race}", render_written(written))


class _Replacement(Arguments):
    old_text = Text(allow_blank=True, help_text="Must occur exactly once in the file.")
    new_text = Text(allow_blank=True)


class _Edit(OnePath):
    edits = serializers.ListField(child=_Replacement(), min_length=1, max_length=_MOST_EDITS)
    encoding = EncodingName("The one that you gave to read, if any.")


@tool(writing.EDIT, _Edit, returns=_EDITED)
def edit(context: Context, path: bytes, **asked: Any) -> Outcome:
    """Replace pieces of text in a file, and get the diff. Each old_text is looked for in the file
    as it is now, not after the other edits, and no two may overlap. Include enough around it to
    make it unique, and leave out the line numbers that read shows. All edits are made or none is.
    The file keeps its encoding and line ends."""
    wanted = [edits.Edit(**one) for one in asked["edits"]]
    written, edited = writing.edit(
        context.actor, context.workspace, path, wanted, asked["encoding"]
    )
    number, whole = written.revision.number, edited.diff(written.entry.path)
    rows = [f"Edited {quoted(written.entry.path)} (revision {number})."]
    if not (encoding := edited.before.encoding).is_utf8:
        rows.append(f"{text.notice(encoding)} New text was written in it.")
    rows += [f"edits[{n}] matched only loosely: check the diff." for n in edited.loose]
    rows.append(diff := truncate(whole, context.output_bytes))
    if diff != whole:
        rows.append(f'[The diff is cut. For all of it, call diff with {{"revision": {number}}}.]')
    data = {"diff": diff, "truncated": diff != whole, "loose": edited.loose}
    data["encoding"] = encoding.name
    return Outcome("\n".join(rows), render_written(written) | data)


class _Delete(OnePath):
    recursive = serializers.BooleanField(default=False, help_text="For a directory with contents.")


@tool(writing.DELETE, _Delete, returns=_WRITTEN)
def delete(context: Context, path: bytes, recursive: bool) -> Outcome:
    """Delete a file, a link or a directory. undo brings it back."""
    revision, entry = writing.delete(context.actor, context.workspace, path, recursive=recursive)
    data = {"path": paths.absolute(entry.path), "revision": revision.number}
    return Outcome(f"Deleted {quoted(entry.path)} (revision {revision.number}).", data)
