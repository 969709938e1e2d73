"""Docker and bubblewrap. They differ only in how a container starts and stops."""

from computerd.runtimes.bubblewrap import Bubblewrap
from computerd.runtimes.docker import Docker
from computerd.runtimes.runtime import Runtime
from computerd.spec import Options
from primitives.errors import DeskhandError

RUNTIMES: dict[str, type[Runtime]] = {"docker": Docker, "bubblewrap": Bubblewrap}


def choose(options: Options) -> Runtime:
    reasons = []
    for name in RUNTIMES if options.runtime == "auto" else [options.runtime]:
        runtime = RUNTIMES[name](options)
        reason = runtime.why_unavailable()
        if reason is None:
            return runtime
        reasons.append(f"{name}: {reason}")
    message = f"No container runtime works on the server ({'; '.join(reasons)})."
    raise DeskhandError("EUNAVAILABLE", message)
