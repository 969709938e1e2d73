"""Runs in a directory, once for each phase, and prints what it sees. Standard library only."""

import errno
import fcntl
import hashlib
import json
import mmap
import os
import random
import sqlite3
import subprocess
import sys
from pathlib import Path

PHASE = int(sys.argv[1])
MIB = 1 << 20


def digest(name):
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


def made(name, data):
    """Later phases find it as the last one left it."""
    if not PHASE:
        Path(name).write_bytes(data)
    return Path(name)


def mapping():
    with made("mapped", bytes(MIB)).open("r+b") as file, mmap.mmap(file.fileno(), 0) as shared:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as private:
            private[0:4] = b"mine"
        shared[PHASE * 300_000 : PHASE * 300_000 + 3] = b"map"
        os.pwrite(file.fileno(), b"fd", 5000 + PHASE)
        return shared[4999:5005].hex(), digest("mapped")


def mapping_opened_before_a_write():
    path = made("watched", b"0")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as seen:
        with path.open("r+b") as writer:
            writer.write(b"%d" % (PHASE + 1))
        return seen[:].decode()


def descriptor_opened_before_a_write():
    path = made("followed", b"0")
    with path.open("rb", 0) as file:
        with path.open("ab") as writer:
            writer.write(b"+")
        return file.read().decode()


def locks():
    found = []
    for lock in ("flock", "lockf"):
        attempt = f"import fcntl; fcntl.{lock}(open('{lock}', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        other = [sys.executable, "-c", attempt]
        with made(lock, b"x").open() as file:
            getattr(fcntl, lock)(file, fcntl.LOCK_SH)
            found.append(subprocess.call(other, stderr=subprocess.DEVNULL))
        found.append(subprocess.call(other))
    return found


def sparse_contents():
    with made("sparse", b"").open("r+b") as file:
        file.truncate((PHASE + 2) * 4 * MIB)
        os.pwrite(file.fileno(), b"island", (PHASE + 1) * 4 * MIB)
    return os.stat("sparse").st_size, digest("sparse")


def sparse_holes():
    return os.stat("sparse").st_blocks * 512 < MIB


def hard_links():
    made("one", b"1")
    if not PHASE:
        os.link("one", "two")
    return os.stat("one").st_nlink, os.path.samefile("one", "two"), digest("two")


def write_through_a_hard_link():
    with made("three", b"").open("ab") as file:
        if not PHASE:
            os.link("three", "four")
        file.write(b"+")
    return digest("four")


def rename_over_an_open_file():
    with made("target", b"first").open("rb") as old:
        Path("next").write_bytes(b"phase %d" % PHASE)
        os.replace("next", "target")
        return old.read().decode(), Path("target").read_text()


def unlink_while_open():
    with made("doomed", b"text").open("r+b", 0) as file:
        os.unlink("doomed")
        file.write(b"T")
        seen = os.pread(file.fileno(), 9, 0).decode(), os.fstat(file.fileno()).st_nlink
    gone = not os.path.exists("doomed")
    Path("doomed").write_bytes(b"again")
    return seen, gone


def directories():
    if not PHASE:
        os.makedirs("d0/inner")
        Path("d0/inner/f").write_text("f")
    os.rename(f"d{PHASE}", name := f"d{PHASE + 1}")
    try:
        os.rmdir(name)
    except OSError as error:
        listed = subprocess.check_output(["ls", "-a", f"{name}/inner"], text=True)
        return errno.errorcode[error.errno], listed.split()
    return None


def links_of_a_directory():
    return os.stat(f"d{PHASE + 1}").st_nlink


def times_and_modes():
    path = made("timed", b"")
    before = PHASE and (path.stat().st_mtime_ns, path.stat().st_mode)
    os.utime(path, ns=(0, (-1) ** PHASE * 1_234_567_891_234_567_891))
    path.chmod(0o4640 + PHASE)
    return before


def database():
    found = []
    for mode in ("WAL", "DELETE"):
        first, second = (sqlite3.connect(mode, timeout=0, isolation_level=None) for _ in "12")
        first.executescript(f"PRAGMA journal_mode={mode}; CREATE TABLE IF NOT EXISTS t (v); BEGIN")
        first.executemany("INSERT INTO t VALUES (?)", (("x" * n,) for n in range(1000)))
        try:
            second.execute("INSERT INTO t VALUES (0)")
        except sqlite3.OperationalError as error:
            found.append(str(error))
        first.execute("COMMIT")
        found += second.execute("SELECT count(*), sum(length(v)) FROM t").fetchall()
        found += second.execute("PRAGMA integrity_check").fetchall()
        first.close()
        second.close()
    return found


def random_input_and_output():
    chance, seen = random.Random(PHASE), hashlib.sha256()
    names = [made(f"random{number}", b"") for number in range(3)]
    descriptors = [os.open(name, os.O_RDWR) for name in names * 2]
    for _ in range(2000):
        fd, at, size = chance.choice(descriptors), chance.randrange(MIB), chance.randrange(70_000)
        step = chance.random()
        if step < 0.5:
            seen.update(os.pread(fd, size, at))
        elif step < 0.93:
            os.pwrite(fd, chance.randbytes(size), at)
        elif step < 0.97:
            os.ftruncate(fd, at)
        else:
            os.posix_fallocate(fd, at, size + 1)
    return seen.hexdigest(), [*map(digest, names)]


PROBES = (
    *(mapping, mapping_opened_before_a_write, descriptor_opened_before_a_write, locks),
    *(sparse_contents, sparse_holes, hard_links, write_through_a_hard_link),
    *(rename_over_an_open_file, unlink_while_open, directories, links_of_a_directory),
    *(times_and_modes, database, random_input_and_output),
)
print(json.dumps({probe.__name__: probe() for probe in PROBES}))
