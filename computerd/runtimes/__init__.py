"""The runtimes, which differ only in how a container starts and stops.

To add one, put a module with a subclass of `Runtime` in this package. Every process imports these
modules for their names, so a module imports its runtime's library only where it uses it.
"""

import inspect
from importlib import import_module
from pkgutil import iter_modules

from computerd.runtimes.runtime import Runtime
from computerd.spec import Options
from primitives.errors import DeskhandError


def discover() -> dict[str, type[Runtime]]:
    """Returns the runtimes by name, in the order in which `auto` tries them."""
    modules = (import_module(module.name) for module in iter_modules(__path__, f"{__name__}."))
    classes = (kind for one in modules for _, kind in inspect.getmembers(one, inspect.isclass))
    found = (kind for kind in classes if issubclass(kind, Runtime) and kind is not Runtime)
    return {kind.name: kind for kind in sorted(found, key=lambda kind: kind.rank)}


RUNTIMES = discover()


def choose(options: Options) -> Runtime:
    """Returns the first one that seems to be there. `computerd.choice` also tries them."""
    reasons = {}
    for name in RUNTIMES if options.runtime == "auto" else [options.runtime]:
        runtime = RUNTIMES[name](options)
        reason = runtime.why_unavailable()
        if reason is None:
            return runtime
        reasons[name] = reason
    raise none_works(reasons, runtime.cure())


def none_works(reasons: dict[str, str], cure: str) -> DeskhandError:
    """The cure is for the last runtime, which needs the least of the host."""
    listed = "; ".join(f"{name}: {reason.removesuffix('.')}" for name, reason in reasons.items())
    message = f"No container runtime works on the server ({listed}). {cure}"
    return DeskhandError("EUNAVAILABLE", message)
