"""Reading and showing git's dates."""

import calendar
import re
import time
from datetime import datetime
from email.utils import parsedate_tz

from isolates.shell import times
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.git.names import counted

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


def _offset(zone: str) -> int:
    return int(f"{zone[0]}{int(zone[1:3]) * 3600 + int(zone[3:]) * 60}")


def parse(text: str) -> tuple[int, str]:
    """An exact moment, and its zone."""
    if found := _RAW.fullmatch(text):
        return int(found[1] or found[2]), found[3] or "+0000"
    try:
        if found := _ISO.fullmatch(text):
            zone = found[2] + found[3] if found[2] else "+0000"
            return calendar.timegm(datetime.fromisoformat(found[1]).timetuple()) - _offset(
                zone
            ), zone
        if fields := parsedate_tz(text):
            shift = fields[9] or 0
            zone = f"{'-' if shift < 0 else '+'}{abs(shift) // 3600:02}{abs(shift) // 60 % 60:02}"
            return calendar.timegm(fields[:6]) - shift, zone
    except ValueError:
        pass
    raise Unsupported(f"git's reading of the date {text[:40]!r}")


def approximate(text: str) -> int:
    """For --since and --until, where a day alone means this time on that day."""
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return parse(f"{text} 00:00")[0] + int(time.time()) % 86400
        if found := re.fullmatch(r"(\d+)[ .]([a-z]+)(?:[ .]ago)?|yesterday", text):
            return times.parse(f"{found[1] or 1} {found[2] or 'day'} ago") // times.SECOND
    except Failure:
        pass
    return parse(text)[0]


def _relative(seconds: int) -> str:
    age = int(time.time()) - seconds
    if age < 0:
        return "in the future"
    for unit, limit, size in (("second", 90, 60), ("minute", 90, 60), ("hour", 36, 24)):
        if age < limit:
            return f"{counted(age, unit)} ago"
        age = (age + size // 2) // size
    for unit, limit, size in (("day", 14, 1), ("week", 70, 7), ("month", 365, 30)):
        if age < limit:
            return f"{counted((age + size // 2) // size, unit)} ago"
    if age >= 1825:
        return f"{counted((age + 183) // 365, 'year')} ago"
    years, months = divmod((age * 24 + 365) // 730, 12)
    return counted(years, "year") + (f", {counted(months, 'month')}" if months else "") + " ago"


def show(seconds: int, zone: str, style: str) -> str:
    if style == "relative":
        return _relative(seconds)
    if style.startswith("format:") and not re.search("%[sZ]", style):
        template = style.removeprefix("format:").replace("%z", zone)
    elif style in _TEMPLATES:
        colon = f"{zone[:3]}:{zone[3:]}"
        template = _TEMPLATES[style].format(zone=zone, colon=colon, seconds=seconds)
    else:
        raise Unsupported(f"`git --date={style[:40]}`")
    return times.show((seconds + _offset(zone) * (style != "local")) * times.SECOND, template)
