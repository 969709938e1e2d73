import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.webui.world import Page
from webui.render import diffs
from workspaces.services import writing
from workspaces.store import lines


def test_an_undo_that_clashes_asks_and_then_does_as_told(world, editor):
    world.ran("e", "by the command")
    world.write("made", b"later")
    url = f"{world.url}/executions/e"
    asked = editor.post(f"{url}/undo")

    assert (asked.status_code, f"{world.url}/timeline/made" in Page(asked).values("a", "href")) == (
        409,
        True,
    )
    skipped = editor.post(f"{url}/undo", {"on_conflict": "skip"}, follow=True)
    assert ("Left as it was: made" in Page(skipped).text, world.read("made")) == (True, b"later")
    assert "No file was changed" in Page(skipped).text
    editor.post(f"{url}/undo", {"on_conflict": "overwrite"})
    assert editor.get(f"{world.url}/files/made").status_code == 404
    assert f"Undone in revision {world.head}" in Page(editor.get(url)).text
    editor.post(f"{world.url}/revisions/{world.head}/undo")
    assert "Undone" not in Page(editor.get(url)).text


def test_a_restore_does_only_what_it_showed(world, editor):
    for path, data in (("a", b"1\n"), ("a", b"2\n"), ("b", b"")):
        world.write(path, data)
    url = f"{world.url}/revisions/1/restore"
    preview = editor.get(url, {"only": "a"}).context["diff"]

    assert [(row.kind, row.html) for row in preview.files[0].rows] == [("del", "2"), ("add", "1")]
    assert editor.post(f"{url}?only=a", {"head": 2}).status_code == 409
    editor.post(f"{url}?only=a", {"head": preview.span[0]})
    assert (world.read("a"), world.read("b"), world.head) == (b"1\n", b"", 4)


def test_the_timeline_tells_what_happened_and_keeps_snapshots(world, editor):
    world.ran("e", "make it\nsecond line")
    writing.move(world.actor, world.workspace, b"made", b"moved")
    editor.post(f"{world.url}/snapshots", {"name": "good", "revision": 1})
    text = " ".join(Page(editor.get(f"{world.url}/timeline")).text.split())

    assert re.search(
        "Moved made to moved.* make it ↵ second line.* good.* Created the workspace", text
    )
    assert len(editor.get(f"{world.url}/timeline/moved").context["rows"]) == 1
    editor.post(f"{world.url}/snapshots/good/delete")
    assert editor.get(f"{world.url}/timeline").context["snapshots"] == []


def test_a_diff_says_what_has_no_lines_and_puts_git_last(world, editor):
    for path, data in {".git/x": b"", "bin": b"\0", "ends": b"a\n", "wide": b"a\n"}.items():
        world.write(path, data)
    for path, data in {".git/x": b"1", "bin": b"\0\1", "ends": b"a\r\n"}.items():
        world.write(path, data)
    world.write("wide", "a\n".encode("utf-16"))
    world.write("long", b"x\n" * 600)
    files = editor.get(f"{world.url}/compare?from=4").context["diff"].files
    binary, ends, long, wide, _ = files

    assert files[-1].difference.path == b".git/x"
    assert binary.notes == ["Binary: 1\xa0B → 2\xa0B."]
    assert [Page(row.html).text for row in ends.rows] == ["a", "a<CR>"]
    assert wide.notes == ["Encoding changed from UTF-8 to UTF-16 LE."]
    assert (len(long.rows), long.added, long.is_cut) == (500, 600, True)
    (alone,) = editor.get(f"{world.url}/compare?from=4&path=long").context["diff"].files
    assert (len(alone.rows), alone.is_cut) == (600, False)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (b"x" * 5500 + b"good" + b"y" * 3000, b"x" * 5500 + b"EVIL" + b"y" * 3000, "EVIL"),
        (b"a\r" * 2000 + b"good", b"a\r" * 2000 + b"EVIL", "2001"),
        ("Grüße".encode("latin-1"), "Grüße".encode(), "from Windows-1252 to UTF-8"),
        (b"a\rb\r", b"a\nb\n", "The bytes differ"),
        ("é".encode() * 9000 + b"\n\xfe", "é".encode() * 9000 + b"\n\xff", "\\xff"),
        (b"\n" * 4_000_000, b"a" + b"\n" * 4_000_000, "Too many lines"),
    ],
    ids=range(6),
)
def test_no_change_goes_unmentioned(world, editor, old, new, said):
    world.write("f", old)
    world.write("f", new)
    assert said in Page(editor.get(f"{world.url}/revisions/2")).text


_LINES = st.lists(st.sampled_from([b"a\n", b"a b c\n", b"a <b> c\n", b"\n", b"x\n"]), max_size=30)


@given(_LINES, _LINES)
def test_each_row_has_the_line_that_its_number_names(old, new):
    changes = lines.changes(old, new)
    rows = list(diffs._rows(old, new, changes))
    hidden = sum(int(row.html.split()[0]) for row in rows if row.kind == "gap")
    for side, name in ((old, "old"), (new, "new")):
        shown = [(getattr(row, name), Page(row.html).text) for row in rows if getattr(row, name)]
        assert all(side[number - 1] == f"{text}\n".encode() for number, text in shown)
        assert len(dict(shown)) + hidden == len(side) * bool(changes)
