"""The routes under a workspace's /fs, which inspect and rearrange its tree."""

import base64
from functools import partial
from typing import Any

from rest_framework import serializers

from deskhand import records
from primitives import paths
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.entries import Nanoseconds, SourceQuery, render_entry, render_written
from workspaces.api.paging import PageQuery
from workspaces.api.parsing import Bytes, Mode, Query, StrictFields, Text, WorkspacePath
from workspaces.models import Scope
from workspaces.services import reading, writing
from workspaces.store import Entry, text
from workspaces.store.nodes import KIND_NAMES
from workspaces.store.search import Match
from workspaces.store.touched import Touched

_MOST_ENTRIES = 10_000


def _globs(help_text: str) -> serializers.ListField:
    return serializers.ListField(child=Bytes(), default=list, help_text=f"{help_text} Repeatable.")


class EncodingName(Text):
    def __init__(self, help_text: str = "Overrides the guess, such as Shift_JIS.") -> None:
        super().__init__(default=None, allow_blank=True, help_text=help_text)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        name = super().run_validation(data)
        return text.named(name) if name else None


class EncodingQuery(SourceQuery):
    encoding = EncodingName()


class StatQuery(SourceQuery):
    follow = serializers.BooleanField(default=False, help_text="Describe a link's target.")


class ListQuery(SourceQuery, PageQuery):
    limit = serializers.IntegerField(min_value=1, default=1000)

    def validate_limit(self, limit: int) -> int:
        return min(limit, _MOST_ENTRIES)


class FindQuery(ListQuery):
    pattern = _globs("A glob. Without a slash it matches a name at any depth.")
    exclude = _globs("A glob for what to leave out, with all below it.")
    type = serializers.ChoiceField(list(KIND_NAMES.values()), default=None)


class GrepQuery(ListQuery):
    query = Bytes()
    regex = serializers.BooleanField(default=False, help_text="RE2 syntax.")
    ignore_case = serializers.BooleanField(default=False)
    include = _globs("A glob for the files to search.")
    exclude = _globs("A glob for what to leave out, with all below it.")
    context = serializers.IntegerField(min_value=0, max_value=100, default=0)  # type: ignore[assignment]
    encoding = EncodingName()


class NamesQuery(SourceQuery):
    name = serializers.ListField(
        child=Bytes(), min_length=1, max_length=100, help_text="A file in `path`. Repeatable."
    )


class ChangesQuery(Query):
    since = serializers.IntegerField(
        min_value=0, max_value=2**63 - 1, default=None, help_text="The last reply's `revision`."
    )


class NewDirectory(StrictFields):
    path = WorkspacePath()
    mode = Mode(required=False)
    exist_ok = serializers.BooleanField(default=False)


class Transfer(StrictFields):
    source = WorkspacePath()  # type: ignore[assignment]
    destination = WorkspacePath(help_text="The new path itself, not the directory to go into.")
    overwrite = serializers.BooleanField(default=True, help_text="False refuses to replace.")
    if_match = Text(default=None, help_text="Replace only a file that has this hash.")

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        fields["replace"] = fields.pop("overwrite")
        return fields


class NewLink(StrictFields):
    path = WorkspacePath()
    target = Bytes(help_text="Stored as written.")


class NewMode(StrictFields):
    path = WorkspacePath()
    mode = Mode()


class NewTime(StrictFields):
    path = WorkspacePath()
    mtime_ns = Nanoseconds()


def _source(call: Call) -> reading.Source:
    return reading.Source(call.workspace, call.query.pop("path"), call.query.pop("revision"))


def _page(call: Call, found: reading.Page[Any], render: Any = render_entry) -> Json:
    # Later pages read the same revision, whatever is written meanwhile.
    return call.page(map(render, found.results), found.cursor, revision=found.revision)


def render_match(found: tuple[bytes, Match], with_context: bool = True) -> dict[str, Any]:
    path, match = found
    fields = {"path": paths.absolute(path), "line": match.line, "text": match.text}
    around = {"before": match.before, "after": match.after} if with_context else {}
    return fields | around | ({} if match.encoding.is_utf8 else {"encoding": match.encoding.name})


def _render_touched(touched: Touched) -> Json:
    path, node, is_replaced = touched
    entry = node and render_entry(Entry(path, node))
    return {"path": paths.absolute(path), "entry": entry, "replaced": is_replaced}


class PathsToDelete(StrictFields):
    paths = serializers.ListField(child=WorkspacePath(), min_length=1, max_length=50_000)


class RevisionMade(records.Record):
    revision: int


class Stat(Endpoint, path=W + "/fs/stat"):
    @route(reading.STAT, "Describe one entry", query=StatQuery, replies={200: records.Entry})
    def get(self, call: Call) -> Json:
        return render_entry(reading.stat(call.actor, _source(call), **call.query))


class Encoding(Endpoint, path=W + "/fs/encoding"):
    @route(
        reading.READ,
        "Tell a text file's encoding",
        query=EncodingQuery,
        replies={200: records.Encoding},
        operation_id="file_encoding",
    )
    def get(self, call: Call) -> Json:
        file = reading.open_file(call.actor, _source(call))
        found = file.encoding(call.query["encoding"])
        return {
            "path": paths.absolute(file.entry.path),
            "revision": file.revision,
            "encoding": found and found.name,
            "codec": found and found.codec,
            "bom": bool(found and found.mark),
            "guessed": bool(found and found.is_guess),
        }


class List(Endpoint, path=W + "/fs/list"):
    @route(reading.LIST, "List a directory", query=ListQuery, lists=records.Entry)
    def get(self, call: Call) -> Json:
        return _page(call, reading.list_directory(call.actor, _source(call), **call.query))


class Find(Endpoint, path=W + "/fs/find"):
    @route(reading.FIND, "Find entries by name", query=FindQuery, lists=records.Entry)
    def get(self, call: Call) -> Json:
        kind = call.query.pop("type")
        call.query["accept"] = lambda node: kind in (None, KIND_NAMES[node.kind])
        return _page(call, reading.find(call.actor, _source(call), **call.query))


class Grep(Endpoint, path=W + "/fs/grep"):
    @route(reading.GREP, "Search text files", query=GrepQuery, lists=records.Match)
    def get(self, call: Call) -> Json:
        render = partial(render_match, with_context=bool(call.query["context"]))
        found = reading.grep(call.actor, _source(call), **call.query)
        return _page(call, found, render)


class Read(Endpoint, path=W + "/fs/read"):
    @route(
        reading.READ,
        "Read many small files of one directory",
        query=NamesQuery,
        replies={200: records.SmallFiles},
        operation_id="file_read_many",
    )
    def get(self, call: Call) -> Json:
        """A name is left out if it is no file, or would take the contents past 4 MiB."""
        revision, found = reading.read_many(call.actor, _source(call), call.query["name"])
        files = {paths.text(name): base64.b64encode(data).decode() for name, data in found.items()}
        return {"revision": revision, "files": files}


class Changes(Endpoint, path=W + "/fs/changes"):
    @route(
        reading.CHANGES,
        "List the paths written since a revision",
        query=ChangesQuery,
        replies={200: records.Updates},
    )
    def get(self, call: Call) -> Json:
        """It is for a client that keeps a copy of the tree."""
        revision, touched = reading.changes(call.actor, call.workspace, call.query["since"])
        return {
            "workspace_id": str(call.workspace.id),
            "revision": revision,
            "can_write": call.actor.has(Scope.WRITE),
            "paths": None if touched is None else list(map(_render_touched, touched)),
        }


class Mkdir(Endpoint, path=W + "/fs/mkdir"):
    @route(writing.MKDIR, "Make a directory", body=NewDirectory, replies={200: records.Written})
    def post(self, call: Call) -> Json:
        return render_written(writing.mkdir(call.actor, call.workspace, **call.body))


class Move(Endpoint, path=W + "/fs/move"):
    @route(writing.MOVE, "Move or rename", body=Transfer, replies={200: records.Written})
    def post(self, call: Call) -> Json:
        return render_written(writing.move(call.actor, call.workspace, **call.body))


class Copy(Endpoint, path=W + "/fs/copy"):
    @route(writing.COPY, "Copy a file or a tree", body=Transfer, replies={200: records.Written})
    def post(self, call: Call) -> Json:
        return render_written(writing.copy(call.actor, call.workspace, **call.body))


class Symlink(Endpoint, path=W + "/fs/symlink"):
    @route(writing.SYMLINK, "Make a symbolic link", body=NewLink, replies={200: records.Written})
    def post(self, call: Call) -> Json:
        written = writing.symlink(call.actor, call.workspace, **call.body)
        return render_written(written)


class Chmod(Endpoint, path=W + "/fs/chmod"):
    @route(writing.CHMOD, "Set a mode", body=NewMode, replies={200: records.Written})
    def post(self, call: Call) -> Json:
        return render_written(writing.chmod(call.actor, call.workspace, **call.body))


class Touch(Endpoint, path=W + "/fs/touch"):
    @route(writing.TOUCH, "Set a time", body=NewTime, replies={200: records.Written})
    def post(self, call: Call) -> Json:
        """It makes no file, and sets a link's own time."""
        return render_written(writing.touch(call.actor, call.workspace, **call.body))


class Delete(Endpoint, path=W + "/fs/delete"):
    @route(
        writing.DELETE,
        "Delete many paths in one revision",
        body=PathsToDelete,
        replies={200: RevisionMade},
        operation_id="file_delete_all",
    )
    def post(self, call: Call) -> Json:
        """Directories go with their contents. A path that is missing is no error."""
        written = writing.delete_all(call.actor, call.workspace, call.body["paths"])
        return {"revision": written.revision.number}
