from databases.models.alerts import Alert, HookFailure
from databases.models.database import Database
from databases.models.files import StagedFile, TaxonomySet
from databases.models.leases import Lease
from databases.models.nightly_runs import NightlyRun, NightlyRunResult
from databases.models.source import CatalogEntry, Snapshot, Source
from databases.models.store import Store
from databases.models.version import LivePeriod, Version

__all__ = [
    "Alert",
    "CatalogEntry",
    "Database",
    "HookFailure",
    "Lease",
    "LivePeriod",
    "NightlyRun",
    "NightlyRunResult",
    "Snapshot",
    "Source",
    "StagedFile",
    "Store",
    "TaxonomySet",
    "Version",
]
