"""Which ticks a backfill covers."""

import math
from datetime import datetime
from itertools import islice, takewhile

from giveway.common import cron, moments
from giveway.common.errors import InvalidInput

_YEARS = range(1970, 9000)


def ticks(line: str, zone: str, start: str, end: str, now: float) -> list[float]:
    """Return the ticks from `start` to before `end`, without those that are yet to come."""
    from zoneinfo import ZoneInfo

    first, stop = _time("start", start, zone, now), _time("end", end, zone, now)
    if stop <= first:
        raise InvalidInput(f"A backfill's end ({end}) must be after its start ({start}).")
    if first > now:
        raise InvalidInput(f"A backfill's start ({start}) must not be in the future.")
    every = cron.ticks_after(line, zone, math.ceil(first) - 1)
    times = list(islice(takewhile(lambda at: at < stop and at <= now, every), cron.MAX_TICKS + 1))
    if len(times) > cron.MAX_TICKS:
        over = datetime.fromtimestamp(times[-1], ZoneInfo(zone))
        raise InvalidInput(
            f"A backfill may span at most {cron.MAX_TICKS:,} ticks. End this one at "
            f"{over.isoformat()}, and start the next there."
        )
    return times


def _time(option: str, text: str, zone: str, now: float) -> float:
    from zoneinfo import ZoneInfo

    moment = moments.parse(option, text, now, ZoneInfo(zone))
    if moment.year not in _YEARS:
        raise InvalidInput(f"{option} must be a time from 1970 on and before 9000, not {text!r}.")
    return cron.timestamp(moment, zone)
