"""Reading settings from the environment, and the keys and folders that they imply."""

import hashlib
import os
import re
import secrets
import stat
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from django.core.exceptions import ImproperlyConfigured

from workspaces import keyfiles

_LONGEST_RUN_DIR = 80  # A socket's path may have 103 bytes on some systems.


def text(name: str, default: str = "") -> str:
    return os.environ.get(f"DESKHAND_{name}", "").strip() or default


def _invalid(name: str, expected: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"DESKHAND_{name} must be {expected}, not {text(name)!r}.")


def choice(name: str, *choices: str) -> str:
    value = text(name, choices[0]).lower()
    if value not in choices:
        raise _invalid(name, f"one of {', '.join(choices)}")
    return value


def flag(name: str) -> bool:
    return choice(name, "false", "true", "0", "1", "no", "yes") in ("true", "1", "yes")


def amount(name: str, default: float) -> float:
    with suppress(ValueError):
        if 0 < (value := float(text(name, str(default)))) < float("inf"):
            return value
    raise _invalid(name, "a number above 0")


def origin(name: str) -> str:
    typed = text(name).rstrip("/")
    if typed and not re.fullmatch(r"https?://(\[[0-9a-fA-F:]+]|[\w.-]+)(:[0-9]{1,5})?", typed):
        raise _invalid(name, "an address such as https://deskhand.example.com, with no path")
    return typed


def domain(name: str) -> str:
    typed = text(name).lower().removeprefix("*.")
    if typed and not re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)*", typed):
        raise _invalid(name, "a domain such as previews.example.net, with no scheme or port")
    return typed


def count(name: str, default: int, *, least: int = 1) -> int:
    with suppress(ValueError):
        if (value := int(text(name, str(default)))) >= least:
            return value
    raise _invalid(name, "a whole number above 0" if least else "a whole number")


def optional(read: Callable[[str, Any], int], name: str) -> int | None:
    """Reads a `count` or a `size`, or returns None, for no limit, if it is not set."""
    return read(name, "") if text(name) else None


def bytes_in(typed: str) -> int | None:
    found = re.fullmatch(r"([0-9]+) ?(?:([KMGT])(?:I?B)?|B)?", typed.upper())
    return int(found[1]) << 10 * " KMGT".index(found[2] or " ") if found else None


def size(name: str, default: str) -> int:
    if found := bytes_in(text(name, default)):
        return found
    raise _invalid(name, "a number of bytes, such as 1048576 or 512MiB")


def words(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def proxy(name: str) -> SplitResult | None:
    if not (given := text(name)):
        return None
    with suppress(ValueError):
        url = urlsplit(given if "://" in given else f"http://{given}")
        if url.scheme == "http" and url.hostname and url.port != 0 and url.path in ("", "/"):
            return url
    # It may hold a password, so it is not quoted.
    raise ImproperlyConfigured(f"DESKHAND_{name} must be like http://[USER:PASSWORD@]HOST:PORT.")


def redis_url(given: str, ca_name: str) -> str:
    """Adds explicit TLS checks to the URL, because Celery's client makes none by default."""
    checks = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
    if ca_file := text(ca_name):
        if not os.path.isfile(ca_file):
            raise _invalid(ca_name, "a file of PEM certificates")
        checks["ssl_ca_certs"] = os.path.abspath(ca_file)

    def checked(url: str) -> str:
        if not url.lower().startswith("rediss://"):
            return url
        address, _, query = url.partition("?")
        return f"{address}?{urlencode(checks | dict(parse_qsl(query)))}"

    return ";".join(map(checked, given.strip().split(";")))  # Celery fails over among them.


def folder(name: str, xdg: str, fallback: str) -> Path:
    default = Path(os.environ.get(xdg) or fallback, "deskhand")
    return Path(text(name, str(default))).expanduser().resolve()


def private(path: Path) -> Path:
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"{path} cannot be made: {error.strerror}.") from error
    return path


def key(name: str, data_dir: Path) -> str:
    """Reads a key from the environment, or else from a file that is made on first use."""
    if given := text(name):
        return given
    path = data_dir / keyfiles.FOLDER / keyfiles.OF_SETTINGS[name]
    private(path.parent)
    made = keyfiles.read_or_create(path, lambda: f"{secrets.token_urlsafe(48)}\n".encode())
    if stored := made.decode("utf-8-sig").strip():
        return stored
    raise ImproperlyConfigured(f"{path} is empty. Restore it from a backup.")


def node_id(path: Path) -> uuid.UUID:
    try:
        return uuid.UUID(
            keyfiles.read_or_create(path, lambda: uuid.uuid4().hex.encode()).decode().strip()
        )
    except ValueError:
        raise ImproperlyConfigured(f"{path} is damaged. Remove it to join as a new node.") from None


def run_folder(data_dir: Path) -> Path:
    """Returns the folder for sockets and locks, in the data folder unless that path is too long."""
    if len(os.fsencode(data_dir / "run")) <= _LONGEST_RUN_DIR and re.fullmatch(
        r"[\w./-]+", str(data_dir), re.ASCII
    ):
        return private(data_dir / "run")
    digest = hashlib.sha256(os.fsencode(data_dir)).hexdigest()[:16]
    path = private(Path(f"/tmp/deskhand-{digest}"))
    seen = path.lstat()
    if not stat.S_ISDIR(seen.st_mode) or seen.st_uid != os.geteuid() or seen.st_mode & 0o077:
        raise ImproperlyConfigured(f"{path} belongs to someone else. Remove it.")
    return path
