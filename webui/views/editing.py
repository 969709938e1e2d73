"""Uploading, editing, renaming and deleting files."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse, JsonResponse

from primitives import paths
from primitives.errors import DeskhandError
from webui import links
from webui.forms import VERBATIM, show_errors_in, textarea
from webui.gate import WORKSPACE, Visit, page, see_other
from webui.render import diffs
from webui.render.plain import visible
from webui.views.files import EDITED_BYTES, chosen_encoding
from workspaces.api import streams
from workspaces.api.asgi import streams_body
from workspaces.api.files import condition_of
from workspaces.errors import suppress_codes
from workspaces.services import comparisons, reading, uploads, writing
from workspaces.services.reading import Download, Source
from workspaces.store.documents import Document, with_lf
from workspaces.store.line_merge import merge_cleanly
from workspaces.store.text import Encoding

_MISSING = ("ENOENT", "EISDIR", "ENOTDIR")
_NEW = writing.Condition(none_match=frozenset("*"))


class TextForm(forms.Form):
    text = forms.CharField(strip=False, required=False, widget=textarea(24))


class PathForm(forms.Form):
    """Takes a name, or a path that starts from the page's folder."""

    name = forms.CharField(strip=False, widget=forms.TextInput(VERBATIM | {"autofocus": True}))

    def clean_name(self) -> str:
        typed: str = self.cleaned_data["name"]
        if self.has_changed() and any(part != part.strip() for part in typed.split("/")):
            raise forms.ValidationError("A name here may not begin or end with a space.")
        return typed

    def destination(self, folder: bytes, moved: bytes = b"") -> bytes:
        """A path that names a folder takes the name `moved` into it."""
        typed = paths.raw(self.cleaned_data["name"])
        if paths.split(typed)[1] in (b"", b".", b"..") or typed == paths.MOUNT:
            typed = paths.join(typed, moved)
        path = paths.below_mount(typed) if typed[:1] == b"/" else paths.join(folder, typed)
        if path is None or b".." in paths.parts(paths.plain(path)):
            raise DeskhandError("EINVAL", "That lies outside /workspace.")
        return paths.plain(path)


class NewFileForm(TextForm, PathForm):
    def clean_name(self) -> str:
        if (typed := super().clean_name()).rpartition("/")[2] in ("", ".", ".."):
            raise forms.ValidationError("That is a folder. End it with the file's name.")
        return typed


@page(WORKSPACE + "/upload<tail:path>", uploads.WRITE, "PUT")
@streams_body
def upload(visit: Visit, path: bytes) -> HttpResponse:
    request = visit.request
    size, condition = streams.declared_size(request), condition_of(request)
    receiver = uploads.FileUpload(
        visit.actor, visit.workspace, path, condition=condition, size=size
    )
    return streams.receive(receiver, lambda done: JsonResponse({"revision": done.revision.number}))


def _write(
    visit: Visit,
    path: bytes,
    data: bytes,
    condition: writing.Condition,
    encoding: Encoding | None = None,
) -> HttpResponse:
    saving = uploads.FileUpload(visit.actor, visit.workspace, path, condition=condition)
    saving.write(data)
    revision, entry = saving.finish()
    url = _page_of(visit, entry.path, encoding)
    return visit.done(f"Saved as revision {revision.number}.", url)


def _page_of(visit: Visit, path: bytes, encoding: Encoding | None) -> str:
    return visit.file_url(path) + links.query(encoding=encoding and encoding.name)


def _open(visit: Visit, path: bytes, revision: int | None, *absent: str) -> Download | None:
    with suppress_codes(*absent):
        return reading.open_file(visit.actor, Source(visit.workspace, path, revision))
    return None


def _document(file: Download, chosen: Encoding | None) -> Document:
    path, node = file.entry
    if node.size > EDITED_BYTES:
        raise DeskhandError("EFBIG", "Files of more than 1 MiB cannot be edited here.", path)
    if (document := Document.of(b"".join(file.read()), chosen)) is None:
        raise DeskhandError("EINVAL", f"{paths.absolute(path)} is not text throughout.", path)
    return document


@page(WORKSPACE + "/edit<tail:path>", uploads.WRITE, "GET", "POST")
def edit(visit: Visit, path: bytes) -> HttpResponse:
    """The revision that the person began from is in the URL. A hidden field would be renewed by
    a reload, while the browser kept the old text."""
    base, posted = visit.number("base"), visit.request.POST
    now = _open(visit, path, None, *(_MISSING if base is not None else ()))
    current = now.entry.node.data.hex() if now else "none"
    if base is None:
        assert now
        return see_other(links.here(visit.request, base=now.revision, hash=current))
    opened = _open(visit, path, base, "EEXPIRED")
    source, chosen = opened or now, chosen_encoding(visit)
    document = _document(source, chosen) if source else Document()
    form = TextForm(visit.posted, initial={"text": document.text})
    del form.fields["text"].widget.attrs["autocomplete"]  # Back then keeps the text.
    # A job's revision is soon thinned out, and the hash then still tells whether the file changed.
    is_stale = current != (opened.entry.node.data.hex() if opened else visit.text("hash"))
    if form.is_valid() and (not is_stale or posted.get("overwrite") == current):
        with show_errors_in(form):
            save = document.converted if "utf8" in posted else document.edited
            kept = None if "utf8" in posted else chosen
            data = save(form.cleaned_data["text"])
            if not is_stale and data == document.data:
                return visit.done("Nothing changed.", _page_of(visit, path, kept))
            condition = writing.Condition(frozenset([current])) if now else _NEW
            return _write(visit, path, data, condition, kept)
    if form.is_valid() and is_stale and opened and now and not posted.get("overwrite"):
        with show_errors_in(form):
            if saved := _save_merged(visit, document, now, form.cleaned_data["text"]):
                return saved
    diff = None
    if is_stale and opened:
        comparison = comparisons.compare(
            visit.actor, visit.workspace, base, None, opened.entry.path
        )
        diff = diffs.page(comparison, encoding=visit.text("encoding"))
    return visit.render(
        "edit.html",
        409 if is_stale and form.is_bound else 200,
        form=form,
        path=path,
        document=document,
        cancel=_page_of(visit, path, chosen),
        ends={"\n": "LF", "\r\n": "CRLF", "\r": "CR"}[document.usual_end],
        is_stale=is_stale,
        current=current,
        diff=diff,
    )


def _save_merged(visit: Visit, opened: Document, now: Download, typed: str) -> HttpResponse | None:
    """Saves unless somebody has changed the same lines. It merges text, so any encoding will do."""
    (path, node), chosen = now.entry, chosen_encoding(visit)
    theirs = Document.of(b"".join(now.read()), chosen) if node.size <= EDITED_BYTES else None
    if theirs is None:
        return None
    texts = (
        text.encode(errors="surrogatepass") for text in (opened.text, theirs.text, with_lf(typed))
    )
    if (merged := merge_cleanly(*texts)) is None:
        return None
    is_converted = "utf8" in visit.request.POST
    data = (theirs.converted if is_converted else theirs.edited)(
        merged.decode(errors="surrogatepass")
    )
    condition = writing.Condition(frozenset([node.data.hex()]))
    saved = _write(visit, path, data, condition, None if is_converted else chosen)
    visit.done(
        "The file had changed on other lines since you opened it. Both changes are kept.",
        "",
        messages.INFO,
    )
    return saved


@page(WORKSPACE + "/new-file<tail:path>", uploads.WRITE, "GET", "POST")
def new_file(visit: Visit, path: bytes) -> HttpResponse:
    form = NewFileForm(visit.posted)
    if form.is_valid():
        with show_errors_in(form):
            data = Document().edited(form.cleaned_data["text"])
            return _write(visit, form.destination(path), data, _NEW)
    return visit.render("new_file.html", form=form, path=path)


@page(WORKSPACE + "/new-folder<tail:path>", writing.MKDIR, "GET", "POST")
def new_folder(visit: Visit, path: bytes) -> HttpResponse:
    form = PathForm(visit.posted)
    if form.is_valid():
        with show_errors_in(form):
            made = writing.mkdir(visit.actor, visit.workspace, form.destination(path))
            return see_other(visit.file_url(made.entry.path))
    return visit.render(
        "name.html", form=form, path=path, heading="New folder in", verb="Make the folder"
    )


@page(WORKSPACE + "/rename<tail:path>", writing.MOVE, "GET", "POST")
def rename(visit: Visit, path: bytes) -> HttpResponse:
    folder, name = paths.split(path)
    form = PathForm(visit.posted, initial={"name": visible(name)})
    form.fields["name"].help_text = "To move it, give a path such as old/notes.txt, or just old/."
    if form.is_valid():
        with show_errors_in(form):
            if not form.has_changed():
                return see_other(visit.file_url(path))
            revision, entry = writing.move(
                visit.actor, visit.workspace, path, form.destination(folder, name), replace=False
            )
            return visit.done(f"Renamed in revision {revision.number}.", visit.file_url(entry.path))
    return visit.render("name.html", form=form, path=path, heading="Rename", verb="Rename")


@page(WORKSPACE + "/remove<tail:path>", writing.DELETE, "POST")
def delete(visit: Visit, path: bytes) -> HttpResponse:
    revision, entry = writing.delete(visit.actor, visit.workspace, path, recursive=True)
    message = (
        f"Deleted {paths.absolute(entry.path)}. The timeline can undo revision {revision.number}."
    )
    return visit.done(message, visit.file_url(paths.split(entry.path)[0]))
