"""The dates and times that loggers, schedulers and `date` print."""

import re
from datetime import datetime

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
CLOCK = re.compile(
    r"(?<![\d/.-])(?:"
    r"(?:(?:\d\d){1,2}[-/])?(\d\d)[-/](\d\d)(?:/\d{4})?"  # 2026-05-04, 05/04/2026, and vLLM's 05-04
    r"|[VIWEF](\d\d)(\d\d)"  # torch's and glog's W0504
    rf"|(?:[A-Z][a-z]{{2}} )?({'|'.join(_MONTHS)}) +(\d\d?)"  # Mon May  4
    r")[ T_,-]{1,3}(\d\d):(\d\d):(\d\d)(?: (?P<half>[AP]M))?(?: [A-Z]{3,5}(?= \d{4}))?"
)
_ANY_TIME = re.compile(r":\d\d:\d\d")  # far quicker to seek
_REACH = 120  # a date further on in a line is data
_DAY_S = 86_400
_YEAR_S = 365 * _DAY_S


def clock_in(text: str) -> float | None:
    """Seconds since the start of the year, which half of the formats leave out.

    29 February reads as 1 March, so that no year has a day-long gap there.
    """
    found = CLOCK.search(text, 0, _REACH) if _ANY_TIME.search(text, 0, _REACH) else None
    if not found:
        return None
    month, day, hour, minute, second = (part for part in found.groups()[:-1] if part)
    month_number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
    hours = int(hour) % 12 + (12 if found["half"] == "PM" else 0) if found["half"] else int(hour)
    try:
        in_first_day = datetime(2001, month_number, 1, hours, int(minute), int(second))
    except ValueError:
        return None
    return (in_first_day - datetime(2001, 1, 1)).total_seconds() + (int(day) - 1) * _DAY_S if int(day) <= 31 else None


def seconds_between(earlier: float, later: float) -> float:
    """Negative if `later` is up to a month before, and otherwise taken to lie in the next year."""
    month_s = _YEAR_S / 12
    return (later - earlier + month_s) % _YEAR_S - month_s
