"""Makes rules from a list of hosts or URLs, as people type and paste them."""

import re

from egress import hosts, paths
from egress.decision import Rule

_COMMENT = re.compile(r"(?:^|(?<=\s))(?:#|//(?=\s)).*", re.M)
_SEPARATORS = re.compile(r"[\s,;\ufeff\u200b\u3001\uff0c]+")
_WRAPPING = "\"'`<>()\u2018\u2019\u201c\u201d"
_BULLET = re.compile(r"^[ \t]*(?:[-*\u2022]|[0-9]{1,4}[.)])[ \t]+(?=\S)", re.M)
# Markdown's code fences and YAML's document markers stand on lines of their own.
_FRAME = re.compile(r"^[ \t]*(?:```\w*|---|\.\.\.)[ \t]*$", re.M)
_BOLD = re.compile(r"(?<![^\s,;])\*\*([^\s*.][^\s*]*)\*\*")
_LIST_IN_QUERY = re.compile(r"[,;](?!\W*(https?://|$))", re.I)
_ENTRY = re.compile(r"(?:(\w+)://)?([^/?#]*)([^?#]*).*")


def entries(text: str) -> list[str]:
    text = "\n".join(text.replace("\ufeff", "").splitlines())
    text = _BOLD.sub(r"\1", _FRAME.sub("", _COMMENT.sub("", text))).strip()
    if text.startswith("[") and '"' in text:  # It is a JSON list.
        text = text.removeprefix("[").removesuffix("]")
    words = _SEPARATORS.split(_BULLET.sub("", text))
    return [entry for word in words if (entry := word.strip(_WRAPPING))]


def rules(text: str, action: str) -> list[Rule]:
    """Raises ValueError at the first entry that is neither a host nor a URL."""
    for word in text.split():
        if _LIST_IN_QUERY.search(word.partition("?")[2]):
            url = word.partition("?")[0].rpartition("@")[2][:80]
            raise ValueError(f"Where does the query of {url!r} end? Leave the query out.")
    return list(dict.fromkeys(_rule(entry, action) for entry in entries(text)))


def _rule(entry: str, action: str) -> Rule:
    found = _ENTRY.fullmatch(entry)
    assert found
    scheme, authority, path = found.groups()
    if "@" in authority:
        raise ValueError(
            f"The entry for {authority.rpartition('@')[2][:80]!r} has a user name in it."
        )
    if scheme and scheme.lower() not in ("http", "https"):
        raise ValueError(f"{entry[:80]!r} is not an http or https URL. Give it as host:port.")
    is_bare_ipv6 = authority.count(":") > 1 and "[" not in authority
    host, port = (authority, None) if is_bare_ipv6 else hosts.split(authority)
    typed, host = host, hosts.pattern("*" + host if host.startswith(".") else host)
    # Neither a stray word nor a stray star may become a rule.
    if host == hosts.ANY:
        raise ValueError("A * would match every host. If that is meant, add it as a rule.")
    if not (scheme or port or host == "localhost" or {".", ":"} & {*authority.rstrip(".:")}):
        raise ValueError(f"{entry[:80]!r} has no dot. If it is a host, give it as a URL.")
    # A resolver takes 3.14 for 3.0.0.14, and 010.0.0.1 for 8.0.0.1.
    if hosts.is_address(host) and ":" not in typed and typed.rstrip(".") != host:
        raise ValueError(f"{entry[:80]!r} would mean {host}. If so, give the address like that.")
    if not scheme and hosts.is_address(host) and path[1:].isdigit():
        raise ValueError(f"{entry[:80]!r} is a network. A rule takes one host or address.")
    try:
        prefix = paths.normalise(path.removesuffix("/*")).rstrip("/")
        if "*" in prefix:
            raise ValueError("a *, which may only stand last")
    except ValueError as error:
        raise ValueError(f"The path of {entry[:80]!r} has {error}.") from None
    return Rule(action, host, (port,) if port else (), path_prefix=prefix)
