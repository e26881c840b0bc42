"""The one way in which a time is written: UTC to the second, as 2027-01-31T12:00:00Z."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def utc_text(moment: datetime | None = None) -> str:
    """Write a time that is in UTC, or else the present."""
    return (moment or datetime.now(timezone.utc)).strftime("%Y-%m-%dT%H:%M:%SZ")


def time_of(microseconds: int) -> str:
    """Write a Unix time."""
    return utc_text(_UNIX_EPOCH + timedelta(microseconds=microseconds))
