"""Reading and showing git's dates."""

import calendar
import re
import time
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_tz

from dulwich.objects import format_timezone, parse_timezone

from isolates.shell import times
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.git.names import plural

_RAW = re.compile(r"(?:@([0-9]{1,11})|([0-9]{9,11}))(?: ([-+][0-9]{4}))?")
_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?)(?:\.\d+)? ?(?:Z|UTC|([-+]\d\d):?(\d\d))?"
)
_TEMPLATES = {
    "default": "%a %b %-d %H:%M:%S %Y {zone}",
    "local": "%a %b %-d %H:%M:%S %Y",
    "iso": "%Y-%m-%d %H:%M:%S {zone}",
    "iso8601": "%Y-%m-%d %H:%M:%S {zone}",
    "iso-strict": "%Y-%m-%dT%H:%M:%S{colon}",
    "iso8601-strict": "%Y-%m-%dT%H:%M:%S{colon}",
    "rfc": "%a, %-d %b %Y %H:%M:%S {zone}",
    "rfc2822": "%a, %-d %b %Y %H:%M:%S {zone}",
    "short": "%Y-%m-%d",
    "raw": "{seconds} {zone}",
    "unix": "{seconds}",
}


def parse(text: str) -> tuple[int, int]:
    """Returns an exact moment, and its zone's offset in seconds."""
    if found := _RAW.fullmatch(text):
        return int(found[1] or found[2]), parse_timezone((found[3] or "+0").encode())[0]
    with suppress(ValueError):
        if found := _ISO.fullmatch(text):
            offset = parse_timezone((found[2] + found[3]).encode())[0] if found[2] else 0
            return calendar.timegm(datetime.fromisoformat(found[1]).timetuple()) - offset, offset
        if fields := parsedate_tz(text):
            return calendar.timegm(fields[:6]) - (fields[9] or 0), fields[9] or 0
    raise Unsupported(f"git's reading of the date {text[:40]!r}")


def approximate(text: str) -> int:
    """Reads --since and --until, where a day alone means this time on that day."""
    with suppress(Failure):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return parse(f"{text} 00:00")[0] + int(time.time()) % 86400
        if found := re.fullmatch(r"(\d+)[ .]([a-z]+)(?:[ .]ago)?|yesterday", text):
            return times.parse(f"{found[1] or 1} {found[2] or 'day'} ago") // times.SECOND
    return parse(text)[0]


def _relative(seconds: int) -> str:
    age = int(time.time()) - seconds
    if age < 0:
        return "in the future"
    for unit, limit, size in (("second", 90, 60), ("minute", 90, 60), ("hour", 36, 24)):
        if age < limit:
            return f"{plural(age, unit)} ago"
        age = (age + size // 2) // size
    for unit, limit, size in (("day", 14, 1), ("week", 70, 7), ("month", 365, 30)):
        if age < limit:
            return f"{plural((age + size // 2) // size, unit)} ago"
    if age >= 1825:
        return f"{plural((age + 183) // 365, 'year')} ago"
    years, months = divmod((age * 24 + 365) // 730, 12)
    return plural(years, "year") + (f", {plural(months, 'month')}" if months else "") + " ago"


def show(seconds: int, offset: int, style: str) -> str:
    zone = format_timezone(offset).decode()
    if abs(seconds) >= 10**11:  # git shows a date that overflows as 1970.
        seconds = 0
    if style == "relative":
        return _relative(seconds)
    if style.startswith("format:") and not re.search("%[sZ]", style):
        template = style.removeprefix("format:").replace("%z", zone)
    elif style in _TEMPLATES:
        colon = f"{zone[:3]}:{zone[3:]}"
        template = _TEMPLATES[style].format(zone=zone, colon=colon, seconds=seconds)
    else:
        raise Unsupported(f"`git --date={style[:40]}`")
    return times.show((seconds + offset * (style != "local")) * times.SECOND, template)
