"""A real container that runs a probe, to find out what a runtime can do on this host."""

import json
import os
import shutil
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from computerd import client
from computerd.pool import Pool
from computerd.runtimes import RUNTIMES
from computerd.spec import Options, Spec
from primitives.errors import DeskhandError
from primitives.output import OutputReader, log_of
from workspaces.store import Author, Limits, Store, locks

# Packages need chown, a dry run needs chroot, and shells need a terminal.
NEEDS = ("chown", "chroot", "terminal")
CURE = "Check the image and the DESKHAND_CONTAINER_ settings, or try the other runtime."
_PROBE = b"""python3 -I - <<'END'
import json, os
def failure(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return error.strerror
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
open("/tmp/trial", "w").close()
print("\\n" + json.dumps({
    "capabilities": int(status["CapBnd"], 16),
    "no_new_privileges": int(status["NoNewPrivs"]),
    "seccomp": int(status["Seccomp"]),
    "root": int(open("/proc/self/uid_map").read().split()[1]),
    "routes": len(open("/proc/net/route").readlines()[1:]),
    "writable": os.access("/usr", os.W_OK),
    "chown": failure(os.chown, "/tmp/trial", 1, 1),
    "chroot": failure(os.chroot, "/"),
    "terminal": failure(os.get_terminal_size, 1),
}))
END"""


@dataclass(frozen=True)
class Trial:
    status: dict[str, Any]
    seen: dict[str, Any]  # The probe found this. Each of NEEDS has its error, or None.
    pause: str | None  # It says how the container was paused, if that worked.

    @property
    def problem(self) -> str:
        return ", ".join(f"{name} fails ({self.seen[name]})" for name in NEEDS if self.seen[name])


def run(options: Options, data_dir: Path) -> Trial:
    """The options name a runtime. It raises unless the probe runs to its end."""
    RUNTIMES[options.runtime](options).prepare_image()
    (folder := data_dir / "trial").mkdir(0o700, exist_ok=True)
    with locks.held(folder / "lock"):
        shutil.rmtree(scratch := folder / "scratch", ignore_errors=True)  # A crash leaves it.
        Store.create(store := scratch / "store.sqlite3", Author("trial", "trial")).close()
        spec = Spec(str(folder / "container"), str(store), Limits(), options, str(scratch / "news"))
        try:
            return _probed(replace(spec, throwaway=True, supervisor=os.getpid()), scratch)
        except (client.NotRunning, ConnectionError) as error:
            raise DeskhandError("EUNAVAILABLE", "The trial container died.") from error
        finally:
            client.stop(spec.folder)
            shutil.rmtree(scratch)


def _probed(spec: Spec, scratch: Path) -> Trial:
    client.stop(spec.folder)
    with closing(Pool(spec.folder.parent)) as pool:
        status = client.start(spec, nullcontext(spec.system), pool.start) or {}
    pause = client.ask(spec.folder, "try_pause")
    log_of(output := scratch / "trial.output").mkdir()
    with closing(client.Call(spec.folder)) as call, output.open("wb") as file:
        command = client.Command("trial", "trial", _PROBE, str(output), 60_000, terminal=(80, 24))
        call.send_command(command, file.fileno())
        result = call.result()
    said = b"".join(record.data for record in OutputReader(output).printed())
    if result["status"] != "completed":
        cause = (result.get("error") or {}).get("message") or said.decode(errors="replace")[-300:]
        raise DeskhandError("EUNAVAILABLE", f"A trial command on a terminal failed: {cause}")
    return Trial(status, json.loads(said.splitlines()[-1]), pause)
