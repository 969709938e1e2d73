import pytest

from tests.webui.world import Page

NAMES = ["NOTES.TXT", "docs/a.txt", "docs/cafe\u0301.md", "src/test_12.py", "ÜNÏ.md", "Отчёт.csv"]


def link_to(page, words):
    [link] = [one for one in Page(page).values("a", "href") if words in one]
    return link


@pytest.mark.parametrize(
    ("query", "options", "found"),
    [
        ("ünï", "", ["ÜNÏ.md"]),
        ("ünï", "case", []),
        ("ОТЧЁТ", "", ["Отчёт.csv"]),
        ("*.TXT", "", ["NOTES.TXT", "docs/a.txt"]),
        ("*.TXT", "case", ["NOTES.TXT"]),
        ("ü?ï.*", "", ["ÜNÏ.md"]),
        ("CAFÉ", "", ["docs/cafe\u0301.md"]),
        ("DOCS/A", "", ["docs/a.txt"]),
        ("/workspace/docs/a.txt", "", ["docs/a.txt"]),
        (r"^test_\d+\.py$", "regex", ["src/test_12.py"]),
        (r"\.txt$", "regex", ["NOTES.TXT", "docs/a.txt"]),
        (r"\.txt$", "regex case", ["docs/a.txt"]),
        ("^docs/.*é", "regex", ["docs/cafe\u0301.md"]),
        (r"^test_\d+", "", []),
    ],
)
def test_names_are_searched_as_the_boxes_say(world, editor, query, options, found):
    for name in NAMES:
        world.write(name, b"")
    asked = {"q": query, "in": "names"} | dict.fromkeys(options.split(), "on")
    names = editor.get(f"{world.url}/search", asked).context["names"]

    assert [path.decode() for path, *_ in names] == found


def test_a_bad_expression_for_names_is_explained_and_kept(world, editor):
    page = Page(editor.get(f"{world.url}/search", {"q": "*.py", "in": "names", "regex": "on"}))

    assert "not valid" in page.text
    assert "*.py" in page.values("input", "value")


@pytest.mark.parametrize(
    ("line", "count", "starts_at_the_top"),
    [(b"short", 400, True), (b"x" * 3000, 400, False), (b"x" * (17 << 20), 1, False)],
    ids=["short", "long", "huge"],
)
def test_a_hit_opens_a_part_that_holds_its_line(world, editor, line, count, starts_at_the_top):
    world.write("log", (line + b"\n") * count + "ÜNÏ\nend\n".encode())
    link = link_to(editor.get(f"{world.url}/search", {"q": "ünï"}), f"#L{count + 1}")
    window = editor.get(link).context["window"]

    assert window.lines[count + 1 - window.first] == "ÜNÏ"
    assert (window.first == 1) == starts_at_the_top


def test_earlier_lines_leave_no_gap(world, editor):
    world.write("log", (b"x" * 3000 + b"\n") * 400)
    later = editor.get(f"{world.url}/files/log?line=390")
    window = editor.get(link_to(later, "line=1-")).context["window"]

    assert (window.first > 1, window.following) == (True, 390)
