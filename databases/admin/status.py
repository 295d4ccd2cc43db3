"""Database statuses for the changelist, the database page and the dashboard."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from databases import selectors
from databases.models import Database


def get_statuses(databases: Iterable[Database]) -> list[dict[str, Any]]:
    """Serialize `databases`. Load them with `select_related("source", "store", "live")` to avoid queries."""
    rows = list(databases)
    return [
        status | {"id": database.pk, "days_behind": _count_days_behind(database)}
        for database, status in zip(rows, selectors.serialize_databases(rows), strict=True)
    ]


def _count_days_behind(database: Database) -> int | None:
    if database.live is None:
        return None
    if not database.update_available:
        return 0
    try:
        upstream_date, live_date = map(
            date.fromisoformat, (database.upstream_date, database.live.upstream_date)
        )
    except ValueError:
        return None
    return max((upstream_date - live_date).days, 0)
