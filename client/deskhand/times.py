"""Reads the ends of a period as people type them. The server and the command line both use it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

TICK = timedelta(microseconds=1)
_DAY = timedelta(days=1)
_YEARS = range(1970, 3000)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGE = re.compile(
    r"(\d{1,9}(?:\.\d+)?) ?(|[smhdw]|(?:sec|second|min|minute|hr|hour|day|week)s?)(?: ago)?"
)
_TIMESTAMP = re.compile(r".*\d[T ]\d\d:?\d\d:?\d\d([.,]\d+)?(Z|[+-][\d:]+)")
_CLOCK = re.compile(
    r"(?P<day>.*?)(?:^|,? (?:at )?|(?<=\d)t)"
    r"(?P<clock>\d\d?(?::\d\d){1,2}(?:\.\d{1,6})?(?: ?[ap]m)?|\d\d? ?[ap]m)"
    r" ?(?P<zone>z|[+-][01]\d(?::?[0-5]\d)?)?"
)
_CLOCKS = {
    "%H:%M:%S.%f": TICK,
    **dict.fromkeys(("%H:%M:%S", "%I:%M:%S%p"), timedelta(seconds=1)),
    **dict.fromkeys(("%H:%M", "%I:%M%p", "%I%p"), timedelta(minutes=1)),
}
_NAMED_DAYS = ("%d %b", "%d %B", "%b %d", "%B %d")
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", *(f"{day} %Y" for day in _NAMED_DAYS))
_MONTHS = ("%Y %m", "%b %Y", "%B %Y")


def read(typed: str, zone: tzinfo | None, *, is_end: bool = False) -> datetime:
    """Returns the first instant of the month, day, minute or second that the text names, or with
    `is_end` its last. An age and an RFC 3339 timestamp are instants. `zone` applies unless the text
    has one, and None means local time. It raises ValueError with a message for the user."""
    try:
        first, last = _span(" ".join(typed.split()), zone)
        if first.year in _YEARS:
            return (last if is_end else first).astimezone(UTC)
    except OverflowError:
        pass
    raise ValueError(f"{typed[:60]!r} is not between the years {_YEARS[0]} and {_YEARS[-1]}.")


def _span(typed: str, zone: tzinfo | None) -> tuple[datetime, datetime]:
    text = typed.lower()
    if text.endswith(("utc", "gmt")):
        text, zone = text[:-3].rstrip(), UTC
    if moment := _instant(text):
        return moment, moment
    found = _CLOCK.fullmatch(text)
    if found and found["zone"]:
        zone = time.fromisoformat("00:00" + found["zone"].upper()).tzinfo
    day = found["day"] or "today" if found else text
    days = sorted({*_days(day, datetime.now(zone).date())})
    if len(days) > 1:
        choices = " or ".join(f"{one.day} {one:%B} ({one})" for one in days)
        raise ValueError(f"{typed!r} could mean {choices}. Give the year first.")
    for start, end in _clock(days[0], found["clock"]) if days and found else _whole(days, text):
        first, last = (one.replace(tzinfo=zone) for one in (start, end - TICK))
        return first, last
    with suppress(ValueError):
        if "t" in text:  # ISO 8601 has more forms, such as 20260301T1430.
            moment = datetime.fromisoformat(text.upper())
            return (moment := moment.replace(tzinfo=moment.tzinfo or zone)), moment
    raise ValueError(
        f"{typed[:60]!r} is not like 2026-03-01, 1 Mar 2026 14:30, yesterday or an age such as 2h."
    )


def _instant(text: str) -> datetime | None:
    if re.fullmatch(r"19[7-9]\d|20\d\d", text):
        raise ValueError(f"{text} could be a year or seconds. Give {text}-01-01 or {text}s.")
    if re.fullmatch(r"\d{10}(\.\d+)?", text):
        return datetime.fromtimestamp(float(text), UTC)
    if text == "now":
        return datetime.now(UTC)
    if (age := _AGE.fullmatch(text)) and not re.fullmatch(r"\d{8,}|.*\.\d+", text):
        return datetime.now(UTC) - timedelta(**{_UNITS[age[2][:1] or "s"]: float(age[1])})
    with suppress(ValueError):
        if _TIMESTAMP.fullmatch(text.upper()):
            return datetime.fromisoformat(text.upper())
    return None


def _parsed(text: str, *formats: str) -> Iterator[datetime]:
    for one in formats:
        with suppress(ValueError):
            yield datetime.strptime(text, one)


def _words(text: str) -> str:
    plain = re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=\bsep)t\b", "", text)
    return re.sub(r"[-/., ]+", " ", plain).strip()


def _days(text: str, today: date) -> Iterator[date]:
    """Yields every day that the text could mean."""
    if text in ("today", "yesterday"):
        yield today - _DAY * (text == "yesterday")
    with suppress(ValueError):
        yield date.fromisoformat(text)
    yield from (one.date() for one in _parsed(_words(text), *_DAYS))
    # The audit page shows days without their year. Such a day is the last one that has come.
    for year in (today.year, today.year - 1):
        for one in _parsed(f"{year} {_words(text)}", *(f"%Y {day}" for day in _NAMED_DAYS)):
            if one.date() <= today:
                yield one.date()
                return


def _clock(day: date, clock: str) -> Iterator[tuple[datetime, datetime]]:
    for form, length in _CLOCKS.items():
        for one in _parsed(clock.replace(" ", ""), form):
            yield (start := datetime.combine(day, one.time())), start + length


def _whole(days: list[date], text: str) -> Iterator[tuple[datetime, datetime]]:
    for day in days:
        yield (start := datetime.combine(day, time())), start + _DAY
    for start in _parsed(_words(text), *_MONTHS):
        yield start, (start + 31 * _DAY).replace(day=1)
