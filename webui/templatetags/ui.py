"""The filters and tags that every template has."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import dropwhile
from typing import Any
from urllib.parse import quote

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from audit.models import Event
from primitives import paths
from primitives.errors import DeskhandError
from webui import links
from webui.render import plain
from workspaces.store import text

register = template.Library()
register.filter("tail", links.tail)
register.filter("size", plain.size)

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))
_PREAMBLE = re.compile(r"(#|//|import |from \S+ import ).*|(set|cd|export|source) [^;&|]*;?")
_OPERATION_LABELS = {
    "workspace.create": "Created the workspace",
    "workspace.fork": "Forked from",
    "workspace.merge": "Merged",
    "template.use": "Made from the template",
    "file.write": "Wrote",
    "file.delete": "Deleted",
    "file.mkdir": "Made the folder",
    "file.move": "Moved",
    "file.copy": "Copied",
    "file.symlink": "Made the link",
    "file.chmod": "Changed the mode of",
    "file.touch": "Changed the time of",
    "archive.import": "Unpacked an archive",
    "exec.commit": "Ran a command",
    "exec.apply": "Applied a command's changes",
    "exec.undo": "Undid an execution",
    "exec.terminal": "Wrote files in a terminal",
    "container.background": "Background jobs wrote files",
    "container.sync": "Stored the container's changes",
    "mount.attach": "Mounted",
    "mount.load": "Loaded the mount",
    "mount.detach": "Unmounted",
    "revision.purge": "Purged",
}


@register.filter
def visible(value: object) -> str:
    return plain.visible(value if isinstance(value, bytes) else str(value))


@register.filter
def gist(source: str, searched: str = "") -> str:
    """Puts a script on one line. It starts with what was searched for, or else past the lines that
    most scripts begin with."""
    found = re.search(re.escape(searched.strip()), source, re.IGNORECASE) if searched else None
    start = max(source.rfind("\n", 0, found.start()) + 1, found.start() - 40) if found else 0
    lines = list(filter(None, map(str.strip, source[start : start + 8000].split("\n"))))
    telling = lines if found else list(dropwhile(_PREAMBLE.fullmatch, lines)) or lines
    line = " \u21b5 ".join(telling[:20])
    is_cut = start or len(telling) < len(lines)
    return "… " * bool(is_cut) + plain.visible(line[:200]) + " …" * (len(line) > 200)


@register.filter
def number(value: int) -> str:
    return f"{value:,}"


@register.filter
def duration(milliseconds: int) -> str:
    if milliseconds < 1000:
        return f"{milliseconds} ms"
    minutes, seconds = divmod(milliseconds // 1000, 60)
    return f"{minutes} min {seconds} s" if minutes else f"{milliseconds / 1000:.1f} s"


@register.filter
def words(code: str) -> str:
    return code.replace("_", " ")


@register.filter
def operation_label(operation: str) -> str:
    return _OPERATION_LABELS.get(operation, operation)


@register.filter
def subject(event: Event) -> str:
    """Returns the event's target or, where that says little, the gist of its detail."""
    detail = event.details
    if event.action.startswith("exec.") and event.execution:
        command = gist(getattr(event, "source", None) or event.execution)
        status = detail.get("status") if event.action == "exec.finish" else None
        return f"{status}: {command}" if status else command
    return event.target or str(detail.get("reason", ""))


@register.filter
def clock(time_ns: int) -> str:
    return f"{datetime.fromtimestamp(time_ns // 10**9, UTC):%H:%M} UTC"


@register.filter
def ago(time: datetime | int) -> SafeString:
    """Shows a time, or nanoseconds since the epoch, relative to now."""
    moment = datetime.fromtimestamp(time // 10**9, UTC) if isinstance(time, int) else time
    seconds = (timezone.now() - moment).total_seconds()
    label = "just now"
    if abs(seconds) > 30 * 86400:
        label = f"{moment.day} {moment:%b %Y}"
    elif unit := next((unit for unit in _UNITS if abs(seconds) >= unit[1]), None):
        count = round(abs(seconds) / unit[1])
        amount = f"{count} {unit[0]}{'s' * (count != 1)}"
        label = f"{amount} ago" if seconds > 0 else f"in {amount}"
    utc = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), utc, label)


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon {0}" aria-hidden="true"><use href="#i-{0}"/></svg>', name)


@register.simple_tag(takes_context=True)
def here(context: template.RequestContext, **changes: object) -> str:
    return links.here(context.request, **changes)


@register.simple_tag(takes_context=True)
def current_for(context: template.RequestContext, *modules: str) -> SafeString:
    """Marks a tab as the current one on the pages of these modules of `webui.views`."""
    match = context.request.resolver_match
    is_current = match and match.func.__module__.removeprefix("webui.views.") in modules
    return SafeString(' aria-current="page"' if is_current and "error" not in context else "")


@register.inclusion_tag("webui/parts/crumbs.html", takes_context=True)
def crumbs(context: template.RequestContext) -> dict[str, Any]:
    """Links each step of the page's `path`, at the page's `revision` if it has one."""
    path = context["path"]
    steps = [*reversed(paths.ancestors(path)), path] if path else []
    at = links.query(revision=context.get("revision"))
    return {"steps": [(paths.split(one)[1], one) for one in steps], "url": context["url"], "at": at}


@register.filter
def described(encoding: text.Encoding) -> str:
    return encoding.label + " (guessed)" * encoding.is_guess


@register.filter
def in_query(chosen: text.Encoding | None) -> str:
    return f"&encoding={quote(chosen.name)}" if chosen else ""


@register.inclusion_tag("webui/parts/encoding_select.html", takes_context=True)
def encoding_select(context: template.RequestContext) -> dict[str, Any]:
    names, chosen = [one.name for one in text.CHOICES], ""
    with suppress(DeskhandError):
        chosen = text.named(context.request.GET.get("encoding", "")).name
    return {"encodings": dict.fromkeys([*names, chosen or names[0]]), "chosen": chosen}


@register.inclusion_tag("webui/parts/encoding_form.html", takes_context=True)
def encoding_form(context: template.RequestContext, anchor: str = "") -> dict[str, Any]:
    """The form opens the same page again, in the chosen encoding."""
    kept = {name: value for name, value in context.request.GET.items() if name != "encoding"}
    return encoding_select(context) | {"kept": kept.items(), "anchor": anchor}
