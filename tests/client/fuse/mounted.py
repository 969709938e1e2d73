"""A real `deskhand mount`, which is gone afterwards whatever the test did."""

import os
import re
import subprocess
from pathlib import Path

from tests.harness.server import DESKHAND
from tests.harness.waiting import eventually
from tests.parts import ROOT, need, need_program

PYFUSE3 = ROOT / ".tools" / "fuse"


def need_fuse():
    need(None if (PYFUSE3 / "pyfuse3").exists() else "pyfuse3 is not in .tools/fuse")
    need_program("fusermount3")
    need(None if os.access("/dev/fuse", os.R_OK | os.W_OK) else "/dev/fuse cannot be opened")


class Mounted:
    def __init__(self, home, url, token, name, *options):
        need_fuse()
        self.folder, self.cache = home / "m", home / "cache" / "deskhand" / "mounted"
        self.unsaved = home / "state" / "deskhand" / "unsaved"
        self._log = home / "log"
        self._command = [DESKHAND, "mount", name, self.folder, *map(str, options)]
        self._environment = os.environ | {
            "DESKHAND_URL": url,
            "DESKHAND_TOKEN": token,
            "PYTHONPATH": str(PYFUSE3),
            "XDG_CACHE_HOME": str(home / "cache"),
            "XDG_STATE_HOME": str(home / "state"),
        }

    def start(self):
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, stdout=log, stderr=log
            )
        eventually(lambda: "is mounted on" in self.log or self.process.poll() is not None)

    def __enter__(self):
        try:
            self.start()
            assert self.process.poll() is None, self.log
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        subprocess.run(["fusermount3", "-quz", self.folder], check=False)
        assert "Traceback" not in self.log, self.log

    @property
    def log(self):
        return self._log.read_text()

    @property
    def options(self):
        """Returns None once it is unmounted."""
        rows = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
        return next((set(row[3].split(",")) for row in rows if row[1] == str(self.folder)), None)

    def kept(self, path):
        """Returns the bytes in each place that the mount has named for the path."""
        places = re.findall(rf"{re.escape(path)} was not saved.* Yours is in (.*)", self.log)
        return [Path(place).read_bytes() for place in places]


def sh(script, folder, code=0):
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "LC_ALL": "C"}
    command = ["bash", "-ec", f'cd "$0"; {script}', folder]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
    assert done.returncode == code, done.stderr
    return done.stderr if code else done.stdout


def errno_of(action, *arguments):
    try:
        action(*arguments)
    except OSError as problem:
        return problem.errno
    return None
