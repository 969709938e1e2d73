import codecs

import pytest

from tests.archives import member, tar_of
from tests.harness.server import checked
from tests.replies import all_pages, message, refusal

FILES = ["README.md", "src/a.py", "src/b.txt", "src/deep/c.py", "vendor/x/d.py"]


@pytest.fixture(scope="module")
def server(application):
    return application


@pytest.fixture
def project(workspace):
    checked(workspace.upload(tar_of(*(member(name, b"one\ntwo\nthree\n") for name in FILES))))
    return workspace


def grep(workspace, query, **params):
    found = all_pages(workspace.api, f"{workspace.url}/fs/grep", query=query, **params)
    return [(match["path"].removeprefix("/workspace/"), match["line"]) for match in found]


def test_stat_describes_a_link_or_its_target(project):
    checked(project.post("/fs/symlink", path="/workspace/link", target="src/a.py"))
    link = checked(project.get("/fs/stat", path="link"))
    file = checked(project.get("/fs/stat", path="link", follow=True))

    assert (link["type"], link["target"], link["hash"]) == ("symlink", "src/a.py", None)
    assert file | {"hash": None} == {
        "path": "/workspace/src/a.py",
        "name": "a.py",
        "type": "file",
        "size": 14,
        "mode": "0644",
        "mtime": "1970-01-01T00:00:00.000000000Z",
        "hash": None,
        "target": None,
    }


def test_later_pages_show_the_revision_of_the_first(project):
    first = checked(project.get("/fs/list", path="src", limit=2))
    checked(project.delete("/files/src", recursive=True))
    second = checked(project.api.get(first["next"]))

    names = [entry["name"] for entry in first["results"] + second["results"]]
    assert (names, second["next"]) == (["a.py", "b.txt", "deep"], None)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"pattern": "*.py"}, ["src/a.py", "src/deep/c.py", "vendor/x/d.py"]),
        ({"pattern": "src/*.py"}, ["src/a.py"]),
        ({"pattern": "**/*.py", "exclude": ["vendor", "deep"]}, ["src/a.py"]),
        ({"pattern": "*.{md,txt}"}, ["README.md", "src/b.txt"]),
        ({"path": "src", "pattern": "deep/**"}, ["src/deep/c.py"]),
        ({"path": "src", "pattern": "/workspace/src/*.py"}, ["src/a.py"]),
        ({"type": "directory"}, ["src", "src/deep", "vendor", "vendor/x"]),
    ],
)
def test_find(project, params, expected):
    found = all_pages(project.api, f"{project.url}/fs/find", limit=1, **params)

    assert [entry["path"] for entry in found] == [f"/workspace/{name}" for name in expected]


def test_grep_pages_within_and_across_files(project):
    assert grep(project, "t", limit=3) == [(name, line) for name in FILES for line in (2, 3)]


def test_grep_options(project):
    assert grep(project, "T.O", include="*.md") == []
    assert grep(project, "^T.O$", regex=True, ignore_case=True, include="*.md") == [(FILES[0], 2)]
    assert grep(project, "one", path="src", exclude="*.py") == [("src/b.txt", 1)]
    assert checked(project.get("/fs/grep", query="two", path=FILES[0], context=5))["results"] == [
        {"path": "/workspace/README.md", "line": 2, "text": "two", "before": ["one"],
         "after": ["three"]},
    ]  # fmt: skip


@pytest.mark.parametrize(
    "saved",
    [
        "x\ncafé".encode(),
        codecs.BOM_UTF8 + "x\r\ncafé\r\n".encode(),
        "x\r\ncafé\r\n".encode("utf-16"),
        codecs.BOM_UTF16_BE + "x\ncafé\n".encode("utf-16-be"),
        "x\ncafé\n".encode("cp1252"),
    ],
)
def test_grep_reads_text_as_people_save_it(workspace, saved):
    workspace.write("f", saved)
    found = checked(workspace.get("/fs/grep", query="^(x|café)$", regex=True))["results"]

    assert [(match["line"], match["text"]) for match in found] == [(1, "x"), (2, "café")]


@pytest.mark.parametrize("query", ["café.", "cafe\u0301."])
def test_a_literal_query_finds_an_accent_in_either_form(workspace, query):
    workspace.write("f", "café.\ncafe.\ncafe\u0301.\ncafés")
    found = checked(workspace.get("/fs/grep", query=query))["results"]

    assert [match["line"] for match in found] == [1, 3]


def test_grep_skips_binaries_and_does_not_backtrack(workspace):
    workspace.write("binary", b"\0aaa")
    workspace.write("text", b"a" * 100_000 + b"!")

    assert grep(workspace, "aaa") == [("text", 1)]
    assert grep(workspace, "(a+)+$", regex=True) == []
    assert "RE2" in message(workspace.get("/fs/grep", query="(?<=a)b", regex=True))


def test_rearranging(project):
    revisions = [
        checked(project.post(route, **body))["revision"]
        for route, body in (
            ("/fs/mkdir", {"path": "new/empty"}),
            ("/fs/copy", {"source": "src/deep", "destination": "new/copy"}),
            ("/fs/move", {"source": "src", "destination": "made/for/it"}),
            ("/fs/chmod", {"path": "new/copy/c.py", "mode": "0700"}),
        )
    ]

    assert revisions == [2, 3, 4, 5]
    assert project.paths(pattern="c.py") == ["made/for/it/deep/c.py", "new/copy/c.py"]
    assert checked(project.get("/fs/stat", path="made/for/it/deep/c.py"))["mode"] == "0644"
    assert checked(project.get("/fs/stat", path="new/copy/c.py"))["mode"] == "0700"


@pytest.mark.parametrize(
    ("route", "body", "expected"),
    [
        ("mkdir", {"path": "src"}, (409, "EEXIST")),
        ("mkdir", {"path": "README.md", "exist_ok": True}, (409, "EEXIST")),
        ("move", {"source": "src", "destination": "src/deep/in"}, (400, "EINVAL")),
        ("move", {"source": "src", "destination": "vendor"}, (409, "ENOTEMPTY")),
        ("move", {"source": "README.md", "destination": "src"}, (409, "EISDIR")),
        ("move", {"source": "/workspace", "destination": "x"}, (400, "EINVAL")),
        ("move", {"source": "README.md", "destination": "new/"}, (409, "EISDIR")),
        ("copy", {"source": "", "destination": "x"}, (400, "EINVAL")),
        ("copy", {"source": "none", "destination": "x"}, (404, "ENOENT")),
        ("symlink", {"path": "x", "target": ""}, (400, "EINVAL")),
        ("chmod", {"path": "src", "mode": 644}, (400, "EINVAL")),
        ("chmod", {"path": "src", "mode": "0999"}, (400, "EINVAL")),
    ],
)
def test_a_refused_change_makes_no_revision(project, route, body, expected):
    assert refusal(project.post(f"/fs/{route}", **body)) == expected
    assert project.show()["revision"] == 1
