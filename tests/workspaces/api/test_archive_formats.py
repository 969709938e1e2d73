"""Archives as real programs make them."""

import bz2
import gzip
import lzma
import os
import struct
import tarfile
import time
import tracemalloc

import pytest
import zstandard

from tests.archives import made_by, member, tar_of, zip_of
from tests.harness.server import checked
from tests.replies import message, refusal
from tests.trees import describe_archive, describe_disk

LONG = "d/" + "long folder " * 6 + "/" + "é" * 30 + ".txt"
HALVES = "tar -cf ../t .; head -c 5000 ../t >../1; tail -c +5001 ../t >../2"
COMMIT = "git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm a"
GIT = f"{COMMIT}; git -c tar.umask=022 archive"
MIB, GIB = 1 << 20, 1 << 30


@pytest.fixture(scope="module")
def server(application):
    return application


@pytest.fixture
def folder(tmp_path):
    top = tmp_path / "in"
    (top / LONG).parent.mkdir(parents=True)
    (top / LONG).write_bytes(b"long")
    (top / "BZh91").write_bytes(os.urandom(150_000))
    (top / "表示.txt").write_bytes(b"text " * 1000)
    (top / "empty").touch()
    with (top / "d" / ("hölés" * 16)).open("wb") as sparse:
        for number in range(1, 7):
            sparse.seek(number << 17)
            sparse.write(b"island")
        sparse.truncate(MIB)
    for path in top.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return top


@pytest.mark.parametrize(
    "script",
    [
        *(f"tar -c --format={name} ." for name in ("gnu", "oldgnu", "pax")),
        *(f"rm d/h*; tar -c --format={name} *" for name in ("ustar", "gnu")),
        "rm -r d; tar -c --format=v7 *",
        *(f"tar -c -g ../list --format={name} ." for name in ("gnu", "oldgnu", "pax")),
        "tar -cz -g ../list *",
        *(f"tar -c -V 'Backup 1' --format={name} ." for name in ("gnu", "pax")),
        "tar -c --sparse .",
        "tar -c --sparse -g ../list .",
        *(f"tar -c --format=pax --sparse-version={n} . | xz" for n in ("0.0", "0.1", "1.0")),
        "tar -c -b 2048 --xattrs .",
        "echo old >../empty; tar -cf ../out -C .. empty; tar -rf ../out .",
        *(f"tar -c . | {one}" for one in ("bzip2", "xz -T2 --block-size=99999", "zstd --long")),
        "tar -c . | pzstd -q",
        *(f"{HALVES}; {one} <../1; {one} <../2" for one in ("gzip", "bzip2", "xz", "zstd")),
        f"{HALVES}; xz <../1; head -c 8 /dev/zero; xz <../2; head -c 8 /dev/zero",
        *(f"bsdtar -cf - {how} ." for how in ("", "--format=pax -z", "--format=gnutar -j", "-J")),
        "bsdtar -cf - --format=zip .",
        *(f"zip -qr {how} ../out. . && mv ../out. ../out" for how in ("-0", "-fz", "-Z bzip2")),
        "zip -qr - . | cat",
        "printf '#!/bin/sh\\nexit\\n'; zip -qr - .",
        "zip -qr ../a.zip . && cat /bin/true ../a.zip",
        *(f"7z a -tzip -mm={one} ../a.zip . ; mv ../a.zip ../out" for one in ("BZip2", "xz")),
        *(f"7z a ../a.{kind} . ; mv ../a.{kind} ../out" for kind in ("zip", "tar")),
        *(f"{GIT} --format={kind} HEAD; rm -rf .git" for kind in ("tar.gz", "zip")),
    ],
)
def test_what_a_program_packs_is_unpacked_as_it_was(workspace, folder, script):
    reply = checked(workspace.upload(made_by(script, folder)))

    assert describe_archive(workspace.get("/archive").content) == describe_disk(folder)
    assert reply["skipped"] == []


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("7z a ../a.7z . ; mv ../a.7z ../out", "a 7z file"),
        ("printf 'Rar!\\x1a\\x07\\x01\\0'", "a RAR file"),
        ("bsdtar -cf - --format=newc .", "a cpio file"),
        ("tar -c . | xz --format=lzma", "compressed with LZMA"),
        ("echo '<!DOCTYPE html><title>Sign in</title>'", "a web page"),
        (":", "it is empty"),
        *((f"{one} <BZh91", f"its {one} data is no tar") for one in ("gzip", "xz", "zstd")),
        *(
            (f"7z a -tzip -mm={one} ../a.zip . ; mv ../a.zip ../out", f"compressed with {one}")
            for one in ("Deflate64", "LZMA", "PPMd")
        ),
        ("zip -qr -P secret - .", "is encrypted"),
        ("7z a -psecret -mem=AES256 ../a.zip . ; mv ../a.zip ../out", "is encrypted"),
        *((f"zip -qr -s 64k ../a . ; cat ../a.{end}", "split") for end in ("z01", "z02", "zip")),
        ("7z a -v64k ../a.zip . ; mv ../a.zip.001 ../out", "a part of a zip"),
        ("7z a -v64k ../a.zip . ; mv ../a.zip.003 ../out", "split"),
        ("tar -cM -L 100 -f ../out -f ../2 BZh91", "cut short"),
        ("tar -cM -L 100 -f ../1 -f ../out BZh91", "split"),
        ("tar -cM -L 100 --format=pax -f ../1 -f ../out BZh91", "split"),
        ("zip -q - empty; zip -q - BZh91", "several zip files were joined"),
        ("tar -cz empty; tar -cz BZh91", "more data after its end"),
        # What is left of each of these ends in a whole zip, which is only one of its files.
        ("zip -q in.zip empty; zip -q0 ../a in.zip BZh91; head -c 999 ../a.zip", "cut short"),
        ("zip -q in.zip empty; tar -cf ../a in.zip; printf x; cat ../a", "no archive"),
        *(
            (f"tar -c . | {one} >../a; head -c -{count} ../a", "cut short")
            for one, count in (("xz", 4), ("bzip2", 4), ("zstd", 900))
        ),
        ("tar -c . | xz --lzma2=dict=192MiB,mf=hc3", "xz dictionary is larger than 128 MiB"),
        ("tar -c . | zstd --long=28", "zstd window is larger than 128 MiB"),
        ('tar -cP "$PWD/empty"', "It is absolute"),
    ],
)
def test_what_cannot_be_unpacked_is_refused_with_the_cause(workspace, folder, script, cause):
    response = workspace.upload(made_by(script, folder))

    assert refusal(response) == (400, "EINVAL")
    assert cause in message(response)
    assert workspace.paths() == []


def test_a_later_level_of_an_incremental_tar_adds_to_the_first(workspace, folder):
    checked(workspace.upload(made_by("tar -c -g ../list .", folder)))
    checked(workspace.upload(made_by("echo new >d/new; tar -c -g ../list .", folder)))

    assert describe_archive(workspace.get("/archive").content) == describe_disk(folder)


def test_a_wrong_checksum_is_found_in_a_zip_with_bzip2(workspace):
    packed = bytearray(zip_of({"f": b"data"}, compress_type=12))
    packed[packed.rindex(b"PK\x01\x02") + 16] ^= 1

    assert "'f' fails its checksum" in message(workspace.upload(bytes(packed)))


@pytest.mark.parametrize(
    "script", ["zip -q - empty", "7z a ../a.zip empty ; mv ../a.zip ../out", "macOS"]
)
def test_a_zips_times_do_not_depend_on_where_it_was_made(workspace, folder, script):
    os.utime(folder / "empty", (0, 1_700_000_001))
    by_macos = zip_of({"empty": b""}, extra=struct.pack("<HHII", 0x5855, 8, 0, 1_700_000_001))
    packed = by_macos if script == "macOS" else made_by(f"export TZ=JST-9; {script}", folder)
    checked(workspace.upload(packed))

    assert checked(workspace.get("/fs/stat", path="empty"))["mtime"][:19] == "2023-11-14T22:13:21"


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, zstandard.compress]
)
def test_a_bomb_is_refused_before_it_is_unpacked(workspace, compress):
    info = tarfile.TarInfo("zeros")
    info.size = 3 * GIB
    entry = compress(info.tobuf()) + compress(bytes(4 * MIB)) * 16
    started = time.process_time()
    response = workspace.upload(entry)

    assert refusal(response) == (413, "EFBIG")
    assert "more than 200 times its size" in message(response)
    assert time.process_time() - started < 2


@pytest.mark.parametrize(
    "pack",
    [
        lambda data: zip_of({"f": data}, compress_type=12),
        lambda data: bz2.compress(tar_of(member("f", data))),
        lambda data: lzma.compress(tar_of(member("f", data)), preset=0),
        lambda data: zstandard.compress(tar_of(member("f", data))),
    ],
    ids=["zip", "bzip2", "xz", "zstd"],
)
def test_a_file_is_never_whole_in_memory(workspace, pack):
    packed = pack(bytes(48 * MIB))
    tracemalloc.start()
    try:
        checked(workspace.upload(packed))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert workspace.show()["size"] == 48 * MIB
    assert peak < 24 * MIB
