"""Creates SQL rows for databases, versions and jobs, without files in a store."""

import random
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from databases.models import (
    CatalogEntry,
    Database,
    Lease,
    LivePeriod,
    NightlyRun,
    NightlyRunResult,
    Snapshot,
    Source,
    StagedFile,
    Store,
    Version,
)
from jobs.models import Job, LogLine
from searches.models import Search

MARKUP = "<script>alert(1)</script>"
EXTENSIONS = ("nhr", "nin", "nsq", "nnd", "nni", "nhd", "nhi")


def create_source():
    source = Source.objects.create(
        name="mirror", kind="archives", url="http://mirror.invalid/", is_default=True
    )
    source.snapshot = Snapshot.objects.create(source=source, name="first")
    source.save()
    Store.objects.get_or_create(name="local", defaults={"path": "blastdb", "is_default": True})
    return source


def create_database(name, source, version_count=2, file_count=3):
    """Create a database with a catalog entry, a lease and a finished job. Text fields hold `MARKUP`."""
    now = timezone.now()
    source.snapshot.catalog.create(name=name, dbtype="nucl", title=MARKUP, manifest_entry="{}")
    database = Database.objects.create(name=name, source=source, store=Store.objects.get(name="local"))
    for number in range(1, version_count + 1):
        state = "live" if number == version_count else "retired"
        version = database.versions.create(
            label=f"v{number}", state=state, dbtype="nucl", title=MARKUP, size=1000, live_at=now, ready_at=now
        )
        version.periods.create()
        names = (f"{name}.{index:04}.nsq" for index in range(file_count))
        StagedFile.objects.bulk_create(
            StagedFile(version=version, name=file_name, size=9, status="done") for file_name in names
        )
    database.update_fields(live=version)
    Lease.objects.create(version=version, holder=MARKUP, expires_at=now + timedelta(hours=1))
    job = Job.objects.create(kind="sync", resource=database.resource, state="succeeded", message=MARKUP)
    job.log.create(text=MARKUP)
    return database


@transaction.atomic
def create_databases_with_history(
    names, version_count=4, file_count=7, nightly_run_count=3, url="http://mirror.invalid/"
):
    """Create a database for each of `names`, with `version_count` versions of `file_count` files each."""
    store, _ = Store.objects.get_or_create(name="local", defaults={"path": "blastdb", "is_default": True})
    source_fields = {"kind": "archives", "url": url, "reached_at": timezone.now()}
    source, _ = Source.objects.get_or_create(name="generated", defaults=source_fields)
    source.snapshot, _ = source.snapshots.get_or_create(name="first")
    source.save()
    databases = [
        _create_database_with_versions(name, source, store, version_count, file_count) for name in names
    ]
    for days in reversed(range(nightly_run_count)):
        _create_nightly_run(databases, timezone.now() - timedelta(days=days, hours=9))
    return databases


def _create_database_with_versions(name, source, store, version_count, file_count):
    now = timezone.now()
    size = random.Random(name).randrange(10**9, 4 * 10**11)
    metadata = {
        "dbtype": "nucl",
        "title": f"The sequences of {name}",
        "sequence_count": size // 900,
        "letter_count": size * 3,
    }
    CatalogEntry.objects.create(
        snapshot=source.snapshot, name=name, size=size, upstream_date=f"{now:%F}", **metadata
    )
    database = Database.objects.create(name=name, source=source, store=store, checked_at=now, nightly=False)
    for age in reversed(range(version_count)):
        start = now - timedelta(days=30 * age + 2)
        end = start + timedelta(days=30) if age else None
        version = database.versions.create(
            state=("live", "retired", "pruned")[min(age, 2)],
            origin=source.url,
            upstream_date=f"{start:%F}",
            size=int(size * 0.93**age),
            volume_count=file_count // len(EXTENSIONS),
            file_count=file_count,
            taxonomy_state="complete",
            created_at=start,
            ready_at=start,
            verified_at=now,
            live_at=start,
            retired_at=end,
            **metadata,
        )
        LivePeriod.objects.create(version=version, start=start, end=end)
        _create_files(version)
    database.update_fields(live=version)
    Lease.objects.create(version=version, holder=f"node-{database.pk}", expires_at=now + timedelta(days=1))
    return database


def _create_files(version):
    template = Version.objects.filter(file_count=version.file_count, pk__lt=version.pk).last()
    if template is None:
        StagedFile.objects.bulk_create(_build_file(version, index) for index in range(version.file_count))
        return
    # Copy the rows of `template` in SQL, because the ORM takes over a minute for half a million rows.
    replacements = {
        "version_id": "%(new_id)s",
        "name": "replace(name, %(old_prefix)s, %(new_prefix)s)",
        "sha256": "%(sha256)s",
    }
    columns = [field.column for field in StagedFile._meta.fields if not field.primary_key]
    table = StagedFile._meta.db_table
    values = ", ".join(replacements.get(column, column) for column in columns)
    prefixes = {"old_prefix": f"{template.database}.", "new_prefix": f"{version.database}."}
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(columns)}) "
            f"SELECT {values} FROM {table} WHERE version_id = %(old_id)s",
            {"old_id": template.pk, "new_id": version.pk, "sha256": f"{version.pk:064x}", **prefixes},
        )


def _build_file(version, index):
    volume, extension_index = divmod(index, len(EXTENSIONS))
    size = version.size // version.file_count
    name = f"{version.database}.{volume:03d}.{EXTENSIONS[extension_index]}"
    sha256 = f"{size + index:064x}"
    return StagedFile(version=version, name=name, size=size, bytes_done=size, status="done", sha256=sha256)


def _create_nightly_run(databases, started_at):
    nightly_run = NightlyRun.objects.create(started_at=started_at)
    job_fields = {
        "state": "succeeded",
        "outcome": "unchanged",
        "created_at": started_at,
        "started_at": started_at,
        "finished_at": started_at,
    }
    jobs = Job.objects.bulk_create(
        Job(kind="sync", resource=database.resource, requested_by="nightly", **job_fields)
        for database in databases
    )
    LogLine.objects.bulk_create(
        LogLine(job=job, created_at=started_at, text="Upstream has nothing new.") for job in jobs
    )
    NightlyRunResult.objects.bulk_create(
        NightlyRunResult(nightly_run=nightly_run, database=database, job=job, outcome="unchanged")
        for database, job in zip(databases, jobs, strict=True)
    )


def create_failed_search():
    job = Job.objects.create(kind="search", resource="search:1", state="failed", message=MARKUP)
    return Search.objects.create(
        name=MARKUP, job=job, program="blastn", database_name="nt", options={"outfmt": MARKUP}, query_count=1
    )
