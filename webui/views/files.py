"""Browsing and downloading files, at the newest revision or an earlier one."""

import re
from typing import Any
from urllib.parse import quote

from django.http import HttpResponse
from django.http.response import HttpResponseBase

from primitives import paths
from primitives.errors import DeskhandError
from webui import links
from webui.gate import WORKSPACE, Visit, page
from webui.render import contents, renderer
from webui.render.plain import visible_lines
from workspaces.api import streams
from workspaces.services import reading
from workspaces.services.reading import Download, Page, Source
from workspaces.store import Entry, text
from workspaces.store.nodes import FILE, KIND_NAMES, SYMLINK, new_directory

PAGE = 200
EDITED_BYTES = 1 << 20
_TREE_WIDTH = 100
_TREE_DEPTH = 12
_IMAGE_BYTES = 32 << 20
_MARKDOWN = ("md", "markdown")


def _items(visit: Visit, listed: Page[Entry], revision: int | None, whole: bool) -> list[Any]:
    """Sorts folders first, but only if all of the entries are on this page."""
    entries = listed.results
    if whole and listed.cursor is None:
        entries = sorted(entries, key=lambda one: (not one.node.is_dir, one.path.lower()))
    return [_item(visit, entry, revision) for entry in entries]


def _item(visit: Visit, entry: Entry, revision: int | None) -> dict[str, Any]:
    return {
        "path": entry.path,
        "name": paths.split(entry.path)[1],
        "kind": KIND_NAMES[entry.node.kind],
        "node": entry.node,
        "url": visit.file_url(entry.path, revision),
        "branch_url": entry.node.is_dir and visit.file_url(entry.path, revision, "tree"),
    }


def _branch(
    visit: Visit, around: reading.EntryWithParents, folder: bytes, revision: int | None
) -> dict[str, Any]:
    listed, current = around.listings[folder], around.entry
    items = _items(visit, listed, revision, True)
    if current.path != folder and paths.is_within(current.path, folder):
        step = paths.join(folder, paths.parts(paths.relative(current.path, folder))[0])
        if all(item["path"] != step for item in items):  # It lies beyond those that are listed.
            node = current.node if step == current.path else new_directory()
            items.append(_item(visit, Entry(step, node), revision))
    for item in items:
        item["is_current"] = item["path"] == current.path
        if item["path"] in around.listings:
            item["branch"] = _branch(visit, around, item["path"], revision)
    return {"items": items, "more": listed.cursor and visit.file_url(folder, revision)}


@page(WORKSPACE, reading.STAT, name="workspace")
@page(WORKSPACE + "/files<tail:path>", reading.STAT)
def browse(visit: Visit, path: bytes = b"") -> HttpResponse:
    revision = visit.number("revision")
    source = Source(visit.workspace, path, revision)
    around = reading.stat_with_parents(visit.actor, source, _TREE_WIDTH, _TREE_DEPTH)
    path, node = around.entry
    source = Source(visit.workspace, path, around.revision)
    mounts = visit.workspace.limits.mounts
    if node.is_dir:
        template, shown = "folder.html", _folder(visit, source, revision)
    elif node.kind == SYMLINK:
        template, shown = "file.html", {"target": _target(visit, around.entry, revision)}
    else:
        file = reading.open_file(visit.actor, source)
        template, shown = "file.html", _file(visit, file, revision)
    return visit.render(
        template,
        **_item(visit, around.entry, revision) | {"url": visit.url},
        **shown,
        mode=f"{node.mode:04o}",
        revision=revision,
        at=links.query(revision=revision),
        shown_revision=around.revision,
        may_change=visit.actor.has("write") and revision is None and not mounts.is_read_only(path),
        mount=mounts.holding(path) if revision is None else None,
        is_read_only=mounts.is_read_only(path),
        branch=_branch(visit, around, b"", revision),
    )


@page(WORKSPACE + "/tree<tail:path>", reading.LIST)
def tree(visit: Visit, path: bytes) -> HttpResponse:
    """Renders one branch, for a folder that is opened in the tree."""
    revision = visit.number("revision")
    source = Source(visit.workspace, path, revision)
    listed = reading.list_directory(visit.actor, source, _TREE_WIDTH)
    items = _items(visit, listed, revision, True)
    more = listed.cursor and visit.file_url(path, revision)
    return visit.render("parts/tree.html", branch={"items": items, "more": more})


def _folder(visit: Visit, source: Source, revision: int | None) -> dict[str, Any]:
    start = visit.raw("from")
    listed = reading.list_directory(visit.actor, source, PAGE, start)
    shown = {"items": _items(visit, listed, revision, not start), "following": listed.cursor}
    for path, node in listed.results:
        if node.kind == FILE and paths.split(path)[1].lower() == b"readme.md":
            file = reading.open_file(visit.actor, Source(visit.workspace, path, source.revision))
            encoding = file.encoding() if node.size <= EDITED_BYTES else None
            readme = {"html": _markdown(visit, file, revision, encoding), "encoding": encoding}
            return shown | {"readme": _item(visit, file.entry, revision) | readme}
    return shown


def chosen_encoding(visit: Visit) -> text.Encoding | None:
    return text.named(name) if (name := visit.text("encoding")) else None


def _markdown(
    visit: Visit, file: Download, revision: int | None, encoding: text.Encoding | None
) -> str | None:
    if file.entry.node.size > EDITED_BYTES:
        return None
    whole = b"".join(text.Reader(file.read(), encoding).with_lf())
    if whole.count(b"\n") > renderer.MAX_CHARACTERS // 10:
        return None
    source = visible_lines(paths.text(b"\n".join(whole.splitlines())))
    folder = quote(paths.split(file.entry.path)[0])
    return renderer.markdown(source, visit.url, folder, links.query(revision=revision))


def _target(visit: Visit, link: Entry, revision: int | None) -> dict[str, Any]:
    written = link.node.data
    inside = paths.below_mount(written) if written[:1] == b"/" else None
    if written[:1] != b"/":
        inside = paths.join(paths.split(link.path)[0], written)
    if inside is None or b".." in paths.parts(paths.plain(inside)):
        return {"text": written}
    return {"text": written, "url": visit.file_url(paths.plain(inside), revision)}


def _wanted_lines(visit: Visit) -> tuple[int, int] | None:
    """`line=80-100` asks for a part that starts at line 80 if it can, and that holds line 100."""
    if not (typed := visit.text("line").strip()):
        return None
    if not (found := re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", typed)):
        raise DeskhandError("EINVAL", "line: Give a whole number, or two such as 80-100.")
    first = max(int(found[1]), 1)
    needed = max(int(found[2] or 0), first)
    return max(first, needed - contents.WINDOW_LINES + 1), needed


def _file(visit: Visit, file: Download, revision: int | None) -> dict[str, Any]:
    (path, node), view, wanted = file.entry, visit.text("view"), _wanted_lines(visit)
    kind, chosen = contents.extension(path), chosen_encoding(visit)
    # A window finds the encoding on its way, so only the end of a file needs a long scan.
    encoding = file.encoding(chosen, reading.SCANNED_BYTES if view == "end" else EDITED_BYTES)
    is_image = kind in contents.IMAGES and 0 < node.size <= _IMAGE_BYTES
    shown: dict[str, Any] = {
        "encoding": encoding,
        "chosen": chosen,
        "has_preview": bool(encoding and node.size) and (is_image or kind in _MARKDOWN),
        "is_editable": bool(encoding) and node.size <= EDITED_BYTES,
    }
    wants_preview = not view and wanted is None
    if is_image and (wants_preview or not encoding):
        return shown | {"image": visit.file_url(path, file.revision, "raw")}
    if encoding is None:
        return shown | {"dump": contents.hex_dump(file)}
    if kind in _MARKDOWN and wants_preview and (html := _markdown(visit, file, revision, encoding)):
        return shown | {"markdown": html}
    if view == "end":
        window = contents.end_of(file, encoding)
    else:
        window = contents.window(file, *wanted or (1, 1), chosen)
        shown["encoding"] = window.encoding or encoding
    lines = renderer.highlighted(window.lines, paths.split(path)[1].decode(errors="replace"))
    before = (window.first or 1) - 1
    earlier = before and f"{max(before - contents.WINDOW_LINES + 1, 1)}-{before}"
    numbered = enumerate(lines, window.first) if window.first else ((0, line) for line in lines)
    return shown | {"window": window, "lines": list(numbered), "earlier": earlier}


@page(WORKSPACE + "/raw<tail:path>", reading.READ)
def raw(visit: Visit, path: bytes) -> HttpResponseBase:
    """Always sends an attachment. A browser still shows one in an <img>, where no script runs."""
    file = reading.open_file(visit.actor, Source(visit.workspace, path, visit.number("revision")))
    kind = contents.IMAGES.get(contents.extension(path), "application/octet-stream")
    response = streams.download(file.read(), paths.split(path)[1], kind)
    response["Content-Length"] = file.entry.node.size
    return response


@page(WORKSPACE + "/archive<tail:path>", reading.EXPORT)
def archive(visit: Visit, path: bytes) -> HttpResponseBase:
    source = Source(visit.workspace, path, visit.number("revision"))
    return streams.download_tree(reading.open_archive(visit.actor, source))
