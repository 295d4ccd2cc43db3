"""The sizes of the live databases over time."""

from bisect import bisect_left
from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.db.models import Min, Q
from django.utils import timezone

from databases.models import LivePeriod

POINT_COUNT = 30
MAX_STEP_DAYS = 7
NAMED_SERIES_COUNT = 5


def get_size_history() -> dict[str, Any]:
    """Return each database's size on evenly spaced days up to now, largest database first."""
    now = timezone.now()
    first_live_at = LivePeriod.objects.aggregate(earliest=Min("start"))["earliest"] or now
    step = timedelta(days=min((now - first_live_at).days // (POINT_COUNT - 1) + 1, MAX_STEP_DAYS))
    timestamps = [now - step * steps_back for steps_back in reversed(range(POINT_COUNT))]
    sizes: dict[str, list[int]] = defaultdict(lambda: [0] * POINT_COUNT)
    periods = LivePeriod.objects.filter(Q(end=None) | Q(end__gt=timestamps[0])).order_by()
    for name, size, start, end in periods.values_list(
        "version__database__name", "version__size", "start", "end"
    ):
        for index in range(
            bisect_left(timestamps, start), bisect_left(timestamps, end) if end else POINT_COUNT
        ):
            sizes[name][index] = size
    ranked_names = sorted(sizes, key=lambda name: (-max(sizes[name]), name))
    return {
        "days": [timezone.localdate(timestamp) for timestamp in timestamps],
        "databases": [{"name": name, "sizes": sizes[name]} for name in ranked_names],
    }


def build_chart_bars(history: dict[str, Any]) -> dict[str, Any]:
    """Return one stacked bar per day: the largest databases, then the sum of the others."""
    series = [(database["name"], database["sizes"]) for database in history["databases"]]
    if len(series) > NAMED_SERIES_COUNT + 1:
        other_sizes = [sizes for _, sizes in series[NAMED_SERIES_COUNT:]]
        series[NAMED_SERIES_COUNT:] = [
            (f"{len(other_sizes)} others", list(map(sum, zip(*other_sizes, strict=True))))
        ]
    stacks = list(zip(*(sizes for _, sizes in series), strict=True))
    return {
        "names": [name for name, _ in series],
        "max_total": max(map(sum, stacks), default=0),
        "bars": [
            {"day": day, "total": sum(stack), "sizes": stack}
            for day, stack in zip(history["days"], stacks, strict=False)
        ],
    }
