from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from deskhand import times

DAY = "2026-03-14T00:00Z", "2026-03-15T00:00Z"
MINUTE = "2026-03-14T14:30Z", "2026-03-14T14:31Z"
SECOND = "2026-03-14T14:30:05Z", "2026-03-14T14:30:06Z"
MONTH = "2026-02-01T00:00Z", "2026-03-01T00:00Z"
SPELLINGS = {
    DAY: "2026-03-14| 2026-3-14 |2026/03/14|20260314|14/03/2026|3/14/2026|14.3.2026|14-Mar-2026"
    "|14\xa0march 2026|March 14th, 2026",
    MINUTE: "2026-03-14 14:30|2026-03-14T14:30Z|3/14/2026 2:30\u202fPM|14 Mar 2026 at 2:30pm"
    "|2026-03-14 16:30 +02:00|2026-03-14T09:30-0500",
    SECOND: "2026-03-14 14:30:05|14 Mar 2026, 14:30:05 UTC",
    MONTH: "2026-02|Feb 2026|february 2026",
}


def both(text, zone=UTC):
    return times.read(text, zone), times.read(text, zone, is_end=True)


@pytest.mark.parametrize("period", SPELLINGS)
def test_a_time_covers_all_that_it_names(period):
    start, end = map(datetime.fromisoformat, period)
    for text in SPELLINGS[period].split("|"):
        assert both(text) == (start, end - times.TICK), text


@pytest.mark.parametrize(
    "text",
    ["2026-03-14T14:30:05Z", "2026-03-14T15:30:05.000+01:00", "1773498605", "20260314T143005"],
)
def test_a_timestamp_is_an_instant(text):
    assert both(text) == (datetime.fromisoformat(SECOND[0]),) * 2


@pytest.mark.parametrize(
    ("text", "hours"),
    [("now", 0), ("90m", 1.5), ("1.5H", 1.5), ("7200", 2), ("2 days ago", 48), ("1w", 168)],
)
def test_an_age_counts_back_from_now(text, hours):
    age = datetime.now(UTC) - times.read(text, UTC)
    assert abs(age - timedelta(hours=hours)) < timedelta(seconds=30)


def test_a_day_without_a_year_is_the_last_one_that_has_come():
    for days in (1, 300):
        day = datetime.now(UTC) - timedelta(days=days)
        assert both(f"{day:%d %b} 14:30") == both(f"{day:%F} 14:30")
    assert both("Yesterday") == both(f"{datetime.now(UTC) - timedelta(days=1):%F}")


def test_a_local_day_has_its_own_length_and_utc_can_be_named():
    first, last = both("2026-03-29", ZoneInfo("Europe/Berlin"))

    assert (first.isoformat(), last + times.TICK - first) == (
        "2026-03-28T23:00:00+00:00",
        timedelta(hours=23),
    )
    assert both("2026-03-29 UTC", ZoneInfo("Europe/Berlin")) == both("2026-03-29")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2026", r"2 January \(2026-01-02\) or 1 February \(2026-02-01\)"),
        ("1.2.2026 14:30", "could mean"),
        ("2026", "a year or seconds"),
        ("1/2/26", "is not like"),
        ("1.3", "is not like"),
        ("2026-02-30", "is not like"),
        ("2026-03-14 25:00", "is not like"),
        ("2026-03-14T14:30:05 02:00", "is not like"),
        ("2026-03-14 14:30 EST", "is not like"),
        ("3 months", "is not like"),
        ("\0", "is not like"),
        ("9999-12-31", "between the years"),
        ("999999999w", "is not like|between the years"),
        ("0001-01-01", "between the years"),
    ],
)
def test_what_is_unclear_is_refused_with_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        times.read(text, UTC)
