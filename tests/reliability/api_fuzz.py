"""Runs schemathesis on every route, and fails on any 5xx. `make fuzz` starts it with no network."""

import subprocess
import sys
from pathlib import Path

from tests.harness.server import ALL_SCOPES, Server, checked

_WORKSPACE = "/api/v1/workspaces/{workspace}"
# What exists, so that requests get past the lookups. Routes that would end it go last.
_NAMES = {"workspace": "fuzzed", "execution": "first"}


def main(examples="100"):
    with Server() as server:
        checked(server.api.post("/workspaces", json={"name": "fuzzed"}))
        for source in ("git init -q; echo 1 >a; ln -s a l; git add .", "git commit -qm 1"):
            request = {"source": source, "id": "first" if "init" in source else None}
            checked(server.api.post("/workspaces/fuzzed/exec", json=request))
        # With `operator`, a generated mount could name a folder of this machine.
        careful = server.token(ALL_SCOPES.replace(",operator", ""))
        lines = [f'{name} = "{value}"' for name, value in _NAMES.items()]
        (server.folder / "schemathesis.toml").write_text("\n".join(["[parameters]", *lines]))
        ending = rf"^(PATCH|DELETE) ({_WORKSPACE}|/api/v1/tokens/.*)$".replace("{", r"\{")
        failures = 0
        for token, selection in (
            (careful, ["--exclude-name-regex", ending]),
            (server.admin_token, ["--include-path-regex", "mount-sources"]),
            (careful, ["--include-name-regex", ending]),
        ):
            command = [Path(sys.executable).with_name("schemathesis"), "run", *selection]
            command += [f"{server.url}/api/v1/schema", "-H", f"Authorization: Bearer {token}"]
            command += ["--checks=not_a_server_error", "--continue-on-failure", "-n", examples]
            failures += subprocess.call(command, cwd=server.folder)
        print(server.log)
        return bool(failures or "Traceback" in server.log)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
