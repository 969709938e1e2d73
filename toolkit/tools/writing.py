"""The tools `write`, `edit` and `delete`."""

import json
from functools import partial
from typing import Any

from rest_framework import serializers

from execution.services import container_files
from execution.services.container_files import Source, locate
from primitives import paths
from toolkit import notebooks
from toolkit.arguments import Arguments, refuse
from toolkit.definition import Context, Outcome, plural, quoted, tool, truncate
from toolkit.tools.reading import without_history
from workspaces.api.entries import render_entry, render_written
from workspaces.api.fs import EncodingName
from workspaces.api.parsing import Bytes, ContainerPath, Text
from workspaces.services import uploads, writing
from workspaces.store import edits, text

_MOST_EDITS = 100
_WRITTEN = "{ path: string; revision: number | null }"
_EDITED = "{ path: string; revision: number | null; diff: string; encoding: string }"


class _OnePath(Arguments):
    path = ContainerPath(help_text="Relative to /workspace, or absolute.")


class _Write(_OnePath):
    content = Bytes(help_text="The whole file.")

    def reshape(self, given: dict[str, Any]) -> None:
        """Some clients parse every argument that looks like JSON."""
        content, is_json = (
            given.get("content"),
            str(given.get("path")).endswith((".json", ".ipynb")),
        )
        if is_json and isinstance(content, dict | list):
            given["content"] = json.dumps(content, ensure_ascii=False, indent=2) + "\n"


@tool(uploads.WRITE, _Write, returns=_WRITTEN)
def write(context: Context, path: bytes, content: bytes) -> Outcome:
    """Create a file, or replace one whole, as UTF-8. Missing directories are made. To change part
    of a file, use edit."""
    if isinstance(source := locate(context.actor, context.workspace, path), Source):
        outside = container_files.Upload(context.actor, source)
        outside.write(content)
        entry, verb = outside.finish(), "Created" if outside.creates else "Replaced"
        said = f"{verb} {quoted(entry.path)} ({plural(len(content), 'byte')})."
        return without_history(Outcome(said, render_entry(entry)))
    upload = uploads.FileUpload(context.actor, context.workspace, source.path, size=len(content))
    upload.write(content)
    written = upload.finish()
    verb = "Created" if upload.creates else "Replaced"
    facts = f"{plural(len(content), 'byte')}, revision {written.revision.number}"
    race = " Another writer's change was overwritten." * bool(written.revision.conflicts)
    return Outcome(f"{verb} {quoted(written.entry.path)} ({facts}).{race}", render_written(written))


class _Replacement(Arguments):
    old_text = Text(allow_blank=True, help_text="Must occur exactly once in the file.")
    new_text = Text(allow_blank=True)
    replace_all = serializers.BooleanField(default=False, help_text="Every occurrence instead.")


class _Edit(_OnePath):
    edits = serializers.ListField(child=_Replacement(), min_length=1, max_length=_MOST_EDITS)
    encoding = EncodingName("The one that you gave to read, if any.")
    raw = serializers.BooleanField(default=False, help_text="A notebook as JSON, not as cells.")

    def reshape(self, given: dict[str, Any]) -> None:
        names = [name for name in given if name.startswith(("old", "new", "replace_all"))]
        if names and "edits" not in given:
            given["edits"] = [{name: given.pop(name) for name in names}]


@tool(writing.EDIT, _Edit, returns=_EDITED)
def edit(context: Context, path: bytes, **asked: Any) -> Outcome:
    """Replace pieces of text in a file, and get the diff. Each old_text is looked for in the file
    as it is now, not after the other edits, and no two may overlap. Include enough around it to
    make it unique, and leave out the line numbers that read shows. All edits are made or none is.
    The file keeps its encoding and line ends. In a notebook, it edits the cells that read shows."""
    wanted = [edits.Edit(**one) for one in asked["edits"]]
    actor, change = context.actor, partial(edits.apply, edits=wanted, encoding=asked["encoding"])
    if notebooks.is_named_so(path) and not (asked["raw"] or actor.parent):
        change = partial(notebooks.edited, wanted=wanted)
    if isinstance(source := locate(actor, context.workspace, path), Source):
        entry, edited = container_files.edit(actor, source, change, len(wanted))
        return without_history(_edited(context, entry.path, edited, render_entry(entry)))
    written, edited = writing.edit(actor, context.workspace, source.path, change, len(wanted))
    return _edited(context, written.entry.path, edited, render_written(written))


def _edited(context: Context, path: bytes, edited: edits.Edited, file: dict[str, Any]) -> Outcome:
    number, whole = file.get("revision"), edited.diff(path.lstrip(b"/"))
    rows = [f"Edited {quoted(path)}{f' (revision {number})' if number else ''}."]
    if not (encoding := edited.before.encoding).is_utf8:
        rows.append(f"{text.notice(encoding)} New text was written in it.")
    rows += [f"edits[{n}] matched only loosely: check the diff." for n in edited.loose]
    rows.append(diff := truncate(whole, context.output_bytes))
    if diff != whole:
        rest = f' For all of it, call diff with {{"revision": {number}}}.' if number else ""
        rows.append(f"[The diff is cut.{rest}]")
    data = {"diff": diff, "truncated": diff != whole, "loose": edited.loose}
    data["encoding"] = encoding.name
    return Outcome("\n".join(rows), file | data)


class _Delete(_OnePath):
    recursive = serializers.BooleanField(default=False, help_text="For a directory with contents.")

    def reshape(self, given: dict[str, Any]) -> None:
        """A quoting slip makes a directory named ~, and deleting the other one has no undo."""
        if str(given.get("path")).partition("/")[0] == "~":
            advice = f"Start it with {self.home} for the home directory, or ./~ for one named ~."
            refuse("path", advice)


@tool(writing.DELETE, _Delete, returns=_WRITTEN)
def delete(context: Context, path: bytes, recursive: bool) -> Outcome:
    """Delete a file, a link or a directory. In /workspace, undo brings it back."""
    actor, workspace = context.actor, context.workspace
    if isinstance(source := locate(actor, workspace, path, follow=False), Source):
        gone = container_files.delete(actor, source, recursive).path
        return without_history(Outcome(f"Deleted {quoted(gone)}.", {"path": paths.absolute(gone)}))
    revision, entry = writing.delete(actor, workspace, source.path, recursive=recursive)
    data = {"path": paths.absolute(entry.path), "revision": revision.number}
    return Outcome(f"Deleted {quoted(entry.path)} (revision {revision.number}).", data)
