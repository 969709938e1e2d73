"""The TypeScript client's folder, and running its programs against a test's server."""

from tests.harness.programs import run
from tests.parts import ROOT

PACKAGE = ROOT / "client-ts"
DENO = ("env", "DENO_NO_UPDATE_CHECK=1", "NO_COLOR=1", "deno")


def report(server, *command, cwd=PACKAGE):
    """Test runners report to stdout, and a failure shows only stderr."""
    script = 'out=$("$@" 2>&1) || { echo "$out" >&2; exit 1; }; echo "$out"'
    return run(server, "sh", "-c", script, "sh", *command, cwd=cwd)
