"""HTTP header parsing that dataset downloads and API clients share."""

from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_SECONDS_PER_UNIT = {"retry-after-ms": 0.001, "x-ms-retry-after-ms": 0.001, "retry-after": 1.0}


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the delay in seconds that `headers`, a case-insensitive mapping, requests, or None if none is valid.

    Retry-After holds a number of seconds or a date (RFC 9110). OpenAI's and Azure's millisecond headers precede it.
    """
    for name, seconds_per_unit in _SECONDS_PER_UNIT.items():
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value) * seconds_per_unit
    try:
        retry_time = parsedate_to_datetime(headers.get("retry-after", ""))
    except ValueError, OverflowError:
        return None
    retry_time = retry_time.replace(tzinfo=retry_time.tzinfo or UTC)  # the asctime format has no time zone
    return max((retry_time - datetime.now(UTC)).total_seconds(), 0.0)
