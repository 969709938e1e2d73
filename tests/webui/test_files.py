import codecs
import io
import tarfile

import pytest

from tests.webui.world import Page
from webui.render import contents
from workspaces.services import writing

TEXT = "Grüße für 5 €\nzweite Zeile\nEnde"
SAVED = {
    "UTF-8": lambda text: text.encode(),
    "UTF-8 with BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 LE": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "UTF-16 BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16 LE, no BOM": lambda text: text.encode("utf-16-le"),
    "UTF-32 LE": lambda text: codecs.BOM_UTF32_LE + text.encode("utf-32-le"),
    "Windows-1252": lambda text: text.encode("cp1252"),
}


def lines_of(response):
    return [html for _, html in response.context["lines"]]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", SAVED)
def test_text_is_shown_found_edited_and_compared_as_it_was_saved(world, editor, encoding, end):
    def saved(text):
        return SAVED[encoding](text.replace("\n", end))

    world.write("a.txt", saved(TEXT))
    shown = editor.get(f"{world.url}/files/a.txt")
    form = editor.get(f"{world.url}/edit/a.txt?base=1")
    found = editor.get(f"{world.url}/search", {"q": "grüße"})
    typed = TEXT.replace("zweite", "größere\nneue")
    editor.post(f"{world.url}/edit/a.txt?base=1", {"text": typed.replace("\n", "\r\n")})
    (diff,) = editor.get(f"{world.url}/revisions/2").context["diff"].files

    assert (lines_of(shown), shown.context["encoding"].label) == (TEXT.split("\n"), encoding)
    assert f"\n{TEXT}" in Page(form).text
    assert "Grüße für 5 €" in Page(found).text
    assert world.read("a.txt") == saved(typed)
    assert [(row.kind, row.html) for row in diff.rows if row.kind != "same"] == [
        ("del", "zweite Zeile"),
        ("add", "größere"),
        ("add", "neue Zeile"),
    ]


def test_a_character_that_the_encoding_lacks_is_refused_or_the_file_converted(world, editor):
    world.write("a", "café\r\n".encode("latin-1"))
    url, typed = f"{world.url}/edit/a?base=1", {"text": "café\r\n日本\r\n"}
    refused = Page(editor.post(url, typed))

    assert "Line 2 has '日'" in refused.text
    assert "utf8" in refused.values("input", "name")
    assert world.head == 1
    editor.post(url, typed | {"utf8": "on"})
    assert world.read("a") == "café\r\n日本\r\n".encode()


@pytest.mark.parametrize("meanwhile", ["written", "deleted"])
def test_a_change_made_meanwhile_is_only_replaced_on_purpose(world, editor, meanwhile):
    world.write("a", b"first\r\n")
    url = editor.get(f"{world.url}/edit/a")["Location"]
    if meanwhile == "written":
        world.write("a", b"theirs\r\n")
    else:
        writing.delete(world.actor, world.workspace, b"a")
    warned = editor.post(url, {"text": "mine\r\n"})
    consent = {"text": "mine\r\n", "overwrite": warned.context["current"]}

    assert (warned.status_code, world.head) == (409, 2)
    assert {"mine", "first"} <= {*Page(warned).text.replace("first", " first ").split()}
    world.write("a", b"a third\r\n")
    again = editor.post(url, consent)
    assert (again.status_code, world.head) == (409, 3)
    editor.post(url, consent | {"overwrite": again.context["current"]})
    assert world.read("a") == b"mine\r\n"


def test_saving_untouched_text_makes_no_revision(world, editor):
    world.write("a", b"\nmixed\r\nends\n")
    world.write("other", b"")
    editor.post(f"{world.url}/edit/a?base=1", {"text": "\r\nmixed\r\nends\r\n"})
    assert world.head == 2


def test_making_renaming_and_deleting_never_replace_anything(world, editor):
    def post(route, name, **more):
        return editor.post(f"{world.url}/{route}", {"name": name, **more}).status_code

    assert post("new-file", "d/a", text="one\r\n") == post("new-folder/d", "e") == 303
    assert post("new-file/d", "b", text="two") == 303
    assert [post("new-file/d", "a"), post("rename/d/b", "a"), post("rename/d/b", "../../x")] == [
        412,
        409,
        400,
    ]
    assert post("rename/d/b", "../top") == post("remove/d/e", "") == 303
    assert (world.read("d/a"), world.read("top"), world.head) == (b"one\n", b"two", 5)


def test_a_past_revision_is_browsed_and_downloaded(world, editor):
    world.write("d/a", b"old")
    world.write("d/a", b"new")
    page = Page(editor.get(f"{world.url}/files/d?revision=1"))
    packed = editor.get(f"{world.url}/archive/d?revision=1").getvalue()

    assert f"{world.url}/files/d/a?revision=1" in page.values("a", "href")
    assert "Upload" not in page.text
    assert editor.get(f"{world.url}/raw/d/a?revision=1").getvalue() == b"old"
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        assert archive.extractfile("a").read() == b"old"


@pytest.mark.parametrize("name", ["a.html", "a.svg", "a.js", "a.png", "a.xml", "a.css"])
def test_no_file_is_served_as_a_page_or_a_script(world, editor, name):
    world.write(name, b"<script>alert(1)</script>")
    response = editor.get(f"{world.url}/raw/{name}")

    assert response["Content-Disposition"].startswith("attachment")
    assert response["Content-Security-Policy"] == "sandbox; default-src 'none'"
    assert response["X-Content-Type-Options"] == "nosniff"
    assert response["Content-Type"].startswith(("image/", "application/octet-stream"))


def test_a_large_folder_is_paged_and_its_tree_still_shows_the_open_file(world, editor, monkeypatch):
    monkeypatch.setattr("webui.views.files.PAGE", 4)
    monkeypatch.setattr("webui.views.files._TREE_WIDTH", 2)
    for number in range(9):
        world.write(f"f{number}/x", b"")
    names, start = [], b""
    while start is not None:
        context = editor.get(f"{world.url}/files", {"from": start}).context
        names, start = names + [item["name"] for item in context["items"]], context["following"]
    links = Page(editor.get(f"{world.url}/files/f8/x")).elements

    assert names == [b"f%d" % number for number in range(9)]
    assert ("a", {"href": f"{world.url}/files/f8/x", "aria-current": "page"}) in links


def test_a_huge_file_is_shown_a_stretch_at_a_time(world, editor):
    world.write("log", "".join(f"zeile {n} ü\r\n" for n in range(1, 200_001)).encode("utf-16"))
    url = f"{world.url}/files/log"
    start, middle, end = (editor.get(url, q) for q in ({}, {"line": 150_000}, {"view": "end"}))

    assert (len(lines_of(start)), start.context["window"].following) == (2000, 2001)
    assert middle.context["lines"][0] == (150_000, "zeile 150000 ü")
    assert lines_of(end)[-1] == "zeile 200000 ü"
    assert editor.get(f"{world.url}/edit/log?base=1").status_code == 413


def test_an_endless_line_is_cut_and_what_follows_can_be_reached(world, editor, monkeypatch):
    monkeypatch.setattr(contents, "_READ_BYTES", 1 << 20)
    world.write("min.js", "é".encode() * 2_000_000 + b"\nnext")
    first = editor.get(f"{world.url}/files/min.js").context["window"]

    assert (first.lines, first.following) == (["é" * 8192 + " […]"], 2)
    assert editor.get(f"{world.url}/files/min.js?line=2").context["window"].lines == ["next"]


def test_binary_files_links_and_hidden_characters(world, editor):
    world.write("b", b"\x7fELF\0\1\2\3\0\0")
    world.write("t.py", "x = '\u202e' # \x1b[8m".encode())
    for name, target in {"in": b"/workspace/b", "out": b"../etc/passwd"}.items():
        writing.symlink(world.actor, world.workspace, name.encode(), target)
    binary, text, inside, outside = (
        Page(editor.get(f"{world.url}/files/{name}")) for name in ("b", "t.py", "in", "out")
    )

    assert "7f 45 4c 46 00" in binary.text
    assert "x = '<U+202E>' # <ESC>[8m" in text.text
    assert {"s", "c"} <= {*text.values("span", "class")}
    assert "A symbolic link to /workspace/b." in inside.text
    assert "lies outside the workspace" in outside.text


def test_search_by_name_and_by_pattern(world, editor):
    for name in ("src/Read[me].txt", "src/b.py", ".git/readme"):
        world.write(name, b"one\nneedle 42\n")

    def found(**query):
        context = editor.get(f"{world.url}/search", query).context
        return context.get("problem") or [
            one[0] for one in context.get("names") or context["files"]
        ]

    assert found(q="READ[", **{"in": "names"}) == [b"src/Read[me].txt"]
    assert found(q="*.py", **{"in": "names"}) == [b"src/b.py"]
    assert found(q=r"e \d+", regex="on") == [b"src/Read[me].txt", b"src/b.py"]
    assert found(q="NEEDLE", case="on") == []
    assert "not valid" in found(q="(", regex="on")


def test_a_small_readme_cannot_make_a_huge_page_or_hide_text(world, editor):
    world.write("a/README.md", b"[a]: http://x.test/" + b"A" * 100_000 + b"\n\n" + b"[a] " * 1000)
    world.write("b/README.md", "# one\u202etwo".encode("utf-16"))

    assert len(editor.get(f"{world.url}/files/a").content) < 50_000
    assert "one<U+202E>two" in Page(editor.get(f"{world.url}/files/b")).text


def test_an_absolute_path_in_an_address_means_what_it_does_in_json(world, editor):
    world.write("etc/a", b"one")
    editor.post(f"{world.url}/new-file//workspace", {"name": "b.txt", "text": "two"})
    compared = editor.get(f"{world.url}/compare?from=0&path=/workspace/b.txt").context["diff"]

    assert (world.read("b.txt"), compared.total) == (b"two", 1)
    assert lines_of(editor.get(f"{world.url}/files//workspace/etc/a")) == ["one"]
    for page in ("files/", "raw/", "edit/", "search/", "archive/", "timeline/", "compare?path="):
        refused = editor.get(f"{world.url}/{page}/etc/a")
        assert (refused.status_code, "is outside /workspace" in Page(refused).text) == (403, True)
    assert editor.post(f"{world.url}/remove//etc/a").status_code == 403
    assert world.read("etc/a") == b"one"
