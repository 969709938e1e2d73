"""Runs schemathesis on every route, and fails on any 5xx. `make fuzz` starts it with no network."""

import json
import subprocess
import sys
from pathlib import Path

from tests.harness.server import ALL_SCOPES, Server, checked

_WORKSPACE = "/workspaces/fuzzed"
_FIRST = "git init -q; mkdir d; echo 1 | tee a d/b; ln -s a l; git add ."
_THINGS = (
    ("/workspaces", {"name": "fuzzed"}),
    (f"{_WORKSPACE}/exec", {"source": _FIRST, "id": "first"}),
    (f"{_WORKSPACE}/exec", {"source": "git commit -qm 1"}),
    (f"{_WORKSPACE}/artifacts", {"name": "one"}),
    (f"{_WORKSPACE}/snapshots", {"name": "one"}),
    ("/egress-policies", {"name": "one"}),
    ("/secrets", {"name": "one", "value": "x" * 20, "hosts": ["example.invalid"], "env": "ONE"}),
)
# Routes that would end those things go last, and the workspace's own last of all.
_DELETING = r"^DELETE |^PATCH /api/v1/workspaces/"
_ENDING = r"^(PATCH|DELETE) /api/v1/(workspaces|tokens)/[^/]*$"


def main(examples="100"):
    # Past its limit, one more preview rightly gets 507.
    with Server(max_previews=1_000_000) as server:
        for route, fields in _THINGS:
            checked(server.api.post(route, json=fields))
        tools = checked(server.api.get("/tools"))["results"]
        (server.folder / "tools.json").write_text(json.dumps(tools))
        # With `operator`, a generated mount could name a folder of this machine.
        careful = server.token(ALL_SCOPES.replace(",operator", ""))
        hooks = Path(__file__).with_name("api_fuzz_hooks.py")
        settings = f'hooks = "{hooks}"\n[parameters]\nworkspace = "fuzzed"'
        (server.folder / "schemathesis.toml").write_text(settings)
        failures = 0
        for token, selection in (
            (careful, ["--exclude-name-regex", _DELETING]),
            (server.admin_token, ["--include-path-regex", "mount-sources"]),
            (careful, ["--include-name-regex", _DELETING, "--exclude-name-regex", _ENDING]),
            (careful, ["--include-name-regex", _ENDING]),
        ):
            command = [Path(sys.executable).with_name("schemathesis"), "run", *selection]
            command += [f"{server.url}/api/v1/schema", "-H", f"Authorization: Bearer {token}"]
            command += ["--checks=not_a_server_error", "--continue-on-failure", "-n", examples]
            failures += subprocess.call(command, cwd=server.folder)
        print(server.log)
        return bool(failures or "Traceback" in server.log)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
