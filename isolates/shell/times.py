"""Dates as GNU's tools read and print them, in UTC and in nanoseconds."""

import calendar
import re
import time
from datetime import UTC, datetime, timedelta

from isolates.shell.errors import Failure, Unsupported

SECOND = 10**9
_UNITS = {"sec": 1, "second": 1, "min": 60, "minute": 60, "hour": 3600, "day": 86400}
_UNITS |= {"week": 7 * 86400, "fortnight": 14 * 86400}
_MONTHS = {"month": 1, "year": 12}
_DAYS = {"now": 0, "today": 0, "yesterday": -1, "tomorrow": 1}
_COUNTS = {"next": 1, "last": -1, "this": 0, None: 1}
_STAMP = re.compile(r"@(-?[0-9]{1,11})(?:\.([0-9]{1,9}))?")
_DATE = re.compile(r"([0-9]{4})([-/]?)([0-9]{2})\2([0-9]{2})(?:t(?=[0-9])|\s+|$)")
# After a time, a signed number is a zone, even in "10:00 +1 day".
_TIME = re.compile(
    r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.([0-9]{1,9}))?)?"
    r"\s*(?:z\b|utc\b|gmt\b|([-+])([0-9]{2}):?([0-9]{2})|(?![-+\s0-9:.]*[-+]))\s*"
)
_RELATIVE = re.compile(
    rf"(?:({'|'.join(_DAYS)})|([-+]?\s*[0-9]{{1,9}}|next|last|this)?\s*"
    rf"({'|'.join([*_UNITS, *_MONTHS])})s?(\s+ago)?)\b\s*"
)
_DIRECTIVE = re.compile(r"%([-_0^]?)([0-9]?)(:?)(.?)", re.S)


def parse(text: str, now: int | None = None) -> int:
    rest = text.strip().lower()
    if (found := _STAMP.fullmatch(rest)) and not (found[2] and rest[1] == "-"):
        return int(found[1]) * SECOND + int((found[2] or "").ljust(9, "0"))
    seconds, fraction = divmod(time.time_ns() if now is None else now, SECOND)
    fields, shift, months = list(time.gmtime(seconds)[:6]), 0, 0
    if (found := _DATE.match(rest)) or not rest:
        day = [int(found[number]) for number in (1, 3, 4)] if found else fields[:3]
        fields, fraction, rest = [*day, 0, 0, 0], 0, rest[found.end() if found else 0 :]
    if found := _TIME.match(rest):
        fields[3:] = (int(part or 0) for part in found.groups()[:3])
        fraction, rest = int((found[4] or "").ljust(9, "0")), rest[found.end() :]
        shift = -int(f"{found[5]}{int(found[6]) * 3600 + int(found[7]) * 60}") if found[5] else 0
    while found := _RELATIVE.match(rest):
        day_name, count, unit, ago = found.groups()
        amount = _COUNTS[count] if count in _COUNTS else int("".join(count.split()))
        amount, rest = -amount if ago else amount, rest[found.end() :]
        months += amount * _MONTHS.get(unit, 0)
        shift += _DAYS[day_name] * 86400 if day_name else amount * _UNITS.get(unit, 0)
    if rest:
        raise Unsupported(f"a reading of the date {text[:40]!r}")
    try:
        datetime(*fields, tzinfo=UTC)  # type: ignore[arg-type, misc]
        years, month = divmod(fields[1] - 1 + months, 12)
        # The 31st of a short month runs over into the next.
        moment = calendar.timegm((fields[0] + years, month + 1, *fields[2:]))
    except (ValueError, OverflowError):
        raise Failure(f"invalid date '{text}'") from None
    return (moment + shift) * SECOND + fraction


def show(nanoseconds: int, template: str) -> str:
    seconds, fraction = divmod(nanoseconds, SECOND)
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)

    def directive(found: re.Match[str]) -> str:
        flag, digits, colon, letter = found.groups()
        if letter == "N" and not flag + colon:
            return f"{fraction:09}"[: int(digits or 9)]
        if found[0] in ("%s", "%:z"):
            return str(seconds) if letter == "s" else "+00:00"
        if digits or colon or not letter or letter not in "aAbBCdDeFgGhHIjklmMnpRrStTuUVwWyYzZ%":
            raise Unsupported(f"the date format {found[0]}")
        text = moment.strftime(f"%{letter}")
        if flag == "^" or not flag:
            return text.upper() if flag else text
        if not text.strip().isdigit():
            raise Unsupported(f"the date format {found[0]}")
        return str(int(text)).rjust(len(text) * (flag != "-"), "0" if flag == "0" else " ")

    return _DIRECTIVE.sub(directive, template)
