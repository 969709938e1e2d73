"""Does one piece of work on a bare repository.

The environment has the request, since a URL may hold a password. Its body is spooled on stdin
and the reply on stdout, so a slow client holds no lock. The last line of stderr says how it ended.
"""

import errno
import gzip
import json
import os
import resource
import sys
from pathlib import Path
from typing import IO, Any, cast

from computerd import linux
from primitives.errors import DeskhandError
from sharing.bare import serving
from sharing.bare.repository import Repository


def _work(verb: str, folder: str, is_gzipped: bool = False, **more: Any) -> dict[str, Any]:
    repository, out = Repository(Path(folder)), sys.stdout.buffer
    body = cast(IO[bytes], gzip.open(sys.stdin.buffer)) if is_gzipped else sys.stdin.buffer  # noqa: SIM115
    if verb == "advertise":
        serving.advertise(repository, more["service"], out)
        return {}
    if verb == "repack":
        repository.repack(**more)
        return {}
    if verb == serving.UPLOAD:
        return serving.upload(repository, body, out)
    if verb == serving.RECEIVE:
        return serving.receive(repository, body, out, **more)
    from sharing.bare import fetching  # Serving need not wait for dulwich's client to load.

    if verb == "import":
        return fetching.copy(repository, fetching.Source(**more))
    return fetching.export(repository, fetching.Source(**more), out)


def main() -> None:
    request = json.loads(os.environ["REQUEST"])
    for limit, name in ((resource.RLIMIT_DATA, "memory"), (resource.RLIMIT_FSIZE, "file_bytes")):
        resource.setrlimit(limit, (value := request.pop(name), value))
    linux.die_with_parent()
    outcome: dict[str, Any]
    try:
        outcome = {"result": _work(**request)}
        sys.stdout.flush()
    except DeskhandError as error:
        outcome = error.as_json()
    except MemoryError:
        outcome = {"code": "ENOMEM"}
    except Exception as error:  # dulwich's errors share no narrower base.
        codes = {errno.EFBIG: "EDQUOT", errno.ENOSPC: "ENOSPC"}  # The room is a limit on file size.
        code = codes.get(getattr(error, "errno", 0), "EINVAL")
        said = getattr(error, "strerror", None) or str(error)[:200] or type(error).__name__
        outcome = {"code": code, "message": f"The exchange with git failed: {said}"}
    print(f"\n{json.dumps(outcome)}", file=sys.stderr, flush=True)
    os._exit(0)


main()
