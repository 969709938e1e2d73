"""Names in archives from macOS, Windows and Linux."""

import struct
import zlib

import pytest

from primitives import paths
from tests.archives import (
    directory,
    hard_link,
    made_by,
    member,
    symlink,
    tar_of,
    zip_of,
    zip_with_raw_names,
)
from tests.harness.server import checked
from tests.replies import message, refusal

APPLE_DOUBLE = b"\0\x05\x16\x07\0\x02\0\0Mac OS X        " + bytes(100)
NAMES = [
    ("Shift_JIS", "cp932", "表示/ソース.txt"),
    ("GBK", "gbk", "资料/报告.txt"),
    ("Big5", "big5", "功能/許可.txt"),
    ("EUC-KR", "cp949", "문서/보고서.txt"),
    ("CP866", "cp866", "Папка/отчёт.txt"),
    ("CP850", "cp850", "Büro/Größe.txt"),
]


@pytest.fixture(scope="module")
def server(application):
    return application


def unicode_path(raw, name):
    return struct.pack("<HHBI", 0x7075, 5 + len(name.encode()), 1, zlib.crc32(raw)) + name.encode()


@pytest.mark.parametrize("top", ["/", "./", "\\"])
def test_an_entry_for_the_top_is_passed_over(workspace, top):
    checked(workspace.upload(zip_of({top: b"", "a/b": b"1"}, create_system=0), path="zip"))
    checked(workspace.upload(tar_of(directory("/"), member("c")), path="tar"))

    assert workspace.paths() == ["tar", "tar/c", "zip", "zip/a", "zip/a/b"]


@pytest.mark.parametrize("separator", ["/", "\\"])
@pytest.mark.parametrize(("encoding", "codec", "name"), NAMES)
def test_a_zip_in_a_code_page_needs_its_name(workspace, encoding, codec, name, separator):
    packed = zip_with_raw_names([name.replace("/", separator).encode(codec)])
    refused = workspace.upload(packed)
    checked(workspace.upload(packed, encoding=encoding))

    assert refusal(refused) == (400, "EINVAL")
    assert f"{encoding} gives {name.replace('/', separator)!r}" in message(refused)
    assert workspace.paths() == [name.partition("/")[0], name]


@pytest.mark.parametrize(
    "script", ["tar -c --format=gnu *", "tar -c --format=pax *", "zip -qry ../a * ; cat ../a.zip"]
)
def test_a_code_page_from_a_unix_disk_needs_its_name_also_for_links(workspace, tmp_path, script):
    folder, raw = tmp_path / "in", paths.text("ソース.txt".encode("cp932"))
    folder.mkdir()
    (folder / raw).write_bytes(b"1")
    (folder / "link").symlink_to(raw)
    (folder / "same").hardlink_to(folder / raw)
    packed = made_by(script, folder)
    refused = workspace.upload(packed)
    checked(workspace.upload(packed, encoding="sjis", path="a"))
    checked(workspace.upload(packed, encoding="binary", path="b"))

    assert "Shift_JIS gives 'ソース.txt'" in message(refused)
    assert workspace.paths(path="a") == ["a/link", "a/same", "a/ソース.txt"]
    assert workspace.paths(path="b") == ["b/link", "b/same", f"b/{raw}"]
    assert workspace.read("a/link") == workspace.read("b/link") == b"1"


def test_an_export_with_any_bytes_in_its_names_comes_back(workspace):
    checked(workspace.upload(tar_of(member("\udcff"), hard_link("h", "\udcff"), symlink("l", "é"))))
    checked(workspace.upload(workspace.get("/archive").content, path="d"))

    assert workspace.paths(path="d") == ["d/h", "d/l", "d/\udcff"]


def test_gbk_that_happens_to_be_utf8_is_not_taken_for_it(workspace):
    packed = zip_with_raw_names(["目录/模式.txt".encode("gbk")])
    refused = workspace.upload(packed)
    checked(workspace.upload(packed, encoding="GBK"))

    assert "GBK gives '目录/模式.txt'" in message(refused)
    assert workspace.paths() == ["目录", "目录/模式.txt"]


@pytest.mark.parametrize("name", ["Größe.txt", "отчёт.txt", "報告書.txt", "cafe\u0301.txt"])
def test_unmarked_utf8_is_taken_as_it_is(workspace, name):
    checked(workspace.upload(zip_with_raw_names([name.encode()])))

    assert workspace.paths() == [name]


def test_the_encoding_leaves_names_alone_that_are_marked(workspace):
    checked(workspace.upload(zip_of({"é.zip": b""}, create_system=0), encoding="CP866"))
    checked(workspace.upload(tar_of(member("é.tar")), encoding="CP866"))

    assert workspace.paths() == ["é.tar", "é.zip"]


@pytest.mark.parametrize("raw", ["表示\\ソース.txt".encode("cp932"), b"??\\???.txt"])
def test_the_unicode_path_field_gives_the_name(workspace, raw):
    checked(workspace.upload(zip_with_raw_names([raw], unicode_path(raw, "表示\\ソース.txt"))))

    assert workspace.paths() == ["表示", "表示/ソース.txt"]


def test_a_unicode_path_from_before_a_rename_is_ignored(workspace):
    checked(workspace.upload(zip_with_raw_names([b"new.txt"], unicode_path(b"old", "öld"))))

    assert workspace.paths() == ["new.txt"]


def test_a_folder_from_windows_needs_no_slash(workspace):
    checked(workspace.upload(zip_of({"a": b"", "b\\": b""}, create_system=0, external_attr=0x10)))

    assert workspace.paths(type="directory") == ["a", "b"]


def test_names_that_only_windows_or_macos_would_mix_up_stay_apart(workspace):
    names = ["Makefile", "a\\b", "cafe\u0301", "café", "makefile"]
    checked(workspace.upload(zip_of({name: name.encode() for name in names})))

    assert [workspace.read(name).decode() for name in workspace.paths()] == names


@pytest.mark.parametrize(
    ("archive", "encoding", "cause"),
    [
        (zip_of({"C:\\Users\\a.txt": b""}, create_system=0), "", "has a drive"),
        (zip_of({"\\\\host\\share\\a": b""}, create_system=0), "", "It is absolute"),
        (zip_of({"a/b": b"1", "a\\b": b"2"}, create_system=0), "", "two different entries"),
        (zip_of({"a": b"1", "./a/": b""}), "", "two different entries"),
        (zip_with_raw_names([b"same.txt", b"same.txt"]), "", "two different entries"),
        (zip_with_raw_names([b"a.txt\0.exe"]), "", "NUL"),
        (zip_with_raw_names([b"safe.txt"], unicode_path(b"safe.txt", "../up")), "", "outside"),
        (zip_of({"é.txt": b""}).replace(b"\xc3\xa9.", b"\xe9\xe9."), "", "wrongly marked"),
        (zip_with_raw_names([b"caf\x82.txt"]), "Shift_JIS", "is not Shift_JIS"),
        (zip_of({"a": b""}), "klingon", "'klingon' is not known"),
        (zip_of({"a": b""}), "UTF-16", "No archive has names in UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_name_that_cannot_be_right_is_refused(workspace, archive, encoding, cause):
    response = workspace.upload(archive, encoding=encoding)

    assert refusal(response) == (400, "EINVAL")
    assert cause in message(response)
    assert workspace.paths() == []


def test_finders_metadata_is_left_out_and_named_once(workspace):
    files = {"d/": b"", "d/a": b"1", "__MACOSX/": b"", "__MACOSX/d/": b""}
    files |= dict.fromkeys(["__MACOSX/._d", "__MACOSX/d/._a"], APPLE_DOUBLE)
    reply = checked(workspace.upload(zip_of(files), path="in"))

    assert workspace.paths() == ["in", "in/d", "in/d/a"]
    assert [one["path"] for one in reply["skipped"]] == ["/workspace/in/__MACOSX"]


def test_only_real_apple_double_files_are_left_out_unless_they_are_asked_for(workspace):
    packed = tar_of(member("./._a", APPLE_DOUBLE), member("./a"), member("._mine", b"notes"))
    reply = checked(workspace.upload(packed, path="x"))
    checked(workspace.upload(packed, path="y", keep_mac_metadata=True))

    assert [one["path"] for one in reply["skipped"]] == ["/workspace/x/._a"]
    assert workspace.paths(path="x") == ["x/._mine", "x/a"]
    assert (workspace.read("x/._mine"), workspace.read("y/._a")) == (b"notes", APPLE_DOUBLE)
