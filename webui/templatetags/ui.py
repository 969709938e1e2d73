from datetime import UTC, datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from audit.models import Event
from webui import links
from webui.render import plain

register = template.Library()
register.filter("tail", links.tail)
register.filter("size", plain.size)

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))
_DEEDS = {
    "workspace.create": "Created the workspace",
    "workspace.fork": "Forked from",
    "file.write": "Wrote",
    "file.delete": "Deleted",
    "file.mkdir": "Made the folder",
    "file.move": "Moved",
    "file.copy": "Copied",
    "file.symlink": "Made the link",
    "file.chmod": "Changed the mode of",
    "archive.import": "Unpacked an archive",
    "exec.commit": "Ran a command",
    "exec.apply": "Applied a command's changes",
    "container.background": "Background jobs wrote files",
    "container.sync": "Stored the container's changes",
    "mount.attach": "Mounted",
    "mount.load": "Loaded the mount",
    "mount.detach": "Unmounted",
    "revision.purge": "Purged",
}


@register.filter
def shown(value: object) -> str:
    return plain.visible(value if isinstance(value, bytes) else str(value))


@register.filter
def first_line(source: str) -> str:
    line, _, rest = source.strip()[:400].partition("\n")
    return plain.visible(line.rstrip("\r")[:200]) + " …" * bool(rest or line[200:])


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
def deed(operation: str) -> str:
    return _DEEDS.get(operation, operation)


@register.filter
def subject(event: Event) -> str:
    """The target, or where that says little, the gist of the detail."""
    detail = event.details
    if event.action.startswith("exec.") and event.execution:
        command = first_line(getattr(event, "source", None) or event.execution)
        status = detail.get("status") if event.action == "exec.finish" else None
        return f"{status}: {command}" if status else command
    return event.target or str(detail.get("reason", ""))


@register.filter
def ago(time: datetime | int) -> SafeString:
    """Takes nanoseconds too."""
    moment = datetime.fromtimestamp(time // 10**9, UTC) if isinstance(time, int) else time
    seconds = (timezone.now() - moment).total_seconds()
    text = "just now"
    if abs(seconds) > 30 * 86400:
        text = f"{moment.day} {moment:%b %Y}"
    elif unit := next((unit for unit in _UNITS if abs(seconds) >= unit[1]), None):
        count = round(abs(seconds) / unit[1])
        amount = f"{count} {unit[0]}{'s' * (count != 1)}"
        text = f"{amount} ago" if seconds > 0 else f"in {amount}"
    exact = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, text)


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon {0}" aria-hidden="true"><use href="#i-{0}"/></svg>', name)


@register.simple_tag(takes_context=True)
def here(context: template.RequestContext, **changes: object) -> str:
    return links.here(context.request, **changes)
