"""Comparisons with stored timestamps. A future timestamp comes from an incorrect clock and is invalid."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

# The clock difference that is tolerated between hosts.
MAX_CLOCK_SKEW = timedelta(seconds=30)


def get_latest_valid_time() -> datetime:
    return timezone.now() + MAX_CLOCK_SKEW


def is_future(timestamp: datetime) -> bool:
    return timestamp > get_latest_valid_time()


def is_since(timestamp: datetime | None, start: datetime) -> bool:
    """Return whether `timestamp` is between `start` and the current time."""
    return timestamp is not None and timestamp >= start and not is_future(timestamp)


def get_recent_range(period: timedelta) -> tuple[datetime, datetime]:
    """Return the bounds of the last `period`, for a `range` lookup."""
    return timezone.now() - period, get_latest_valid_time()


def clamp_future_times(queryset: QuerySet[Any], field_name: str, max_ahead: timedelta = timedelta()) -> None:
    """Clamp `field_name` to now + `max_ahead`. Not for historical records: the local clock may be wrong."""
    future_rows = queryset.filter(**{f"{field_name}__gt": get_latest_valid_time() + max_ahead})
    if future_rows.exists():
        future_rows.update(**{field_name: timezone.now() + max_ahead})
