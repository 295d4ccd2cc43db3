"""A lease as `blastdepot use` sees it, whether acquired from the local database or from a portal's API."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class LeaseGrant:
    database: str
    version: str
    # The value for -db: a path, or on Azure a URL.
    db_path: str
    duration_seconds: float
    renew: Callable[[], object]
    release: Callable[[], object]
