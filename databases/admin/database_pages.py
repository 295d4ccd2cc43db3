"""Template contexts for the pages of one database."""

from shlex import quote
from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from core.exceptions import DepotError
from databases import selectors
from databases.admin import available_actions
from databases.admin.common import get_version_or_404
from databases.admin.status import get_statuses
from databases.jobs.actions import DatabaseStatus
from databases.models import Database, Store, Version
from databases.services import flat_copy, shards, usage
from databases.services.manifest import redact_location
from jobs.models import Job
from jobs.selectors import list_active_jobs, serialize_job

MAX_TIMELINE_VERSIONS = 8
MAX_RECENT_JOBS = 6


def build_overview_context(request: HttpRequest, database: Database) -> dict[str, Any]:
    versions = list(database.versions.defer("build_log"))
    status = DatabaseStatus(database, versions)
    jobs = Job.objects.filter(resource=database.resource)
    recent_jobs = [serialize_job(job) for job in jobs.exclude(state__in=Job.ACTIVE_STATES)[:MAX_RECENT_JOBS]]
    can_edit = request.user.has_perm("databases.change_database") and not database.removed_at
    return {
        "status": get_statuses([database])[0],
        "fasta_location": redact_location(database.fasta),
        "actions": available_actions.get_database_actions(request, status),
        "settings_url": can_edit and reverse("admin:databases_database_settings", args=[database.pk]),
        "usage_snippets": _build_usage_snippets(database.get_version()) if database.live else [],
        "timeline": [
            (version, _find_preceding_version(version, versions))
            for version in versions[:MAX_TIMELINE_VERSIONS]
        ],
        "jobs": list_active_jobs(jobs),
        "recent_jobs": recent_jobs,
        "failed_job": next((job for job in recent_jobs[:1] if _is_unreported_failure(job, database)), None),
        "is_upstream_rejected": status.is_upstream_rejected,
        "flat_copy_warning": flat_copy.get_outdated_reason(database),
        "hidden_processes_note": usage.HIDDEN_PROCESSES_NOTE if usage.has_hidden_processes() else "",
    }


def _is_unreported_failure(job: dict[str, Any], database: Database) -> bool:
    """Return whether `job` failed with an error that the page does not already show for `database`."""
    is_reported = job["message"] == database.error or (job["kind"] == "verify" and database.is_corrupt)
    return job["state"] == Job.State.FAILED and not is_reported


def _find_preceding_version(version: Version, versions: list[Version]) -> Version | None:
    earlier_versions = (other for other in versions if other.pk < version.pk and other.ready_at)
    return next(earlier_versions, None) if version.ready_at else None


def format_db_argument(version: Version) -> str:
    try:
        value = version.db_path
    except DepotError:  # The web process may lack the Azure secret.
        value = f"{version.database.store.location}/{version.directory}/{version.database}"
    return f"-db {quote(value)}" if version.database.store.kind == Store.Kind.FILESYSTEM else value


def _build_usage_snippets(live: Version) -> list[tuple[str, str]]:
    database, citation = live.database, ("Citation", selectors.format_citation(live))
    if database.store.kind != Store.Kind.FILESYSTEM:
        return [("The live version in Azure", format_db_argument(live)), citation]
    program = "blastp" if live.dbtype == "prot" else "blastn"
    return [
        ("Set BLASTDB to the store", f"export BLASTDB={quote(str(database.store.root))}"),
        ("Search the live version", f"{program} -db {database} -query query.fa"),
        ("Search this specific version", format_db_argument(live)),
        citation,
    ]


def build_comparison_context(request: HttpRequest, database: Database) -> dict[str, Any]:
    old, new = (get_version_or_404(database, request.GET.get(parameter, "")) for parameter in ("old", "new"))
    changes = selectors.compare_versions(old, new)
    return {
        "old": old,
        "new": new,
        "labels": database.versions.exclude(ready_at=None).values_list("label", flat=True),
        "changes": changes,
        "count_changes": [
            ("sequences", old.sequence_count, new.sequence_count, changes.sequence_count),
            ("letters", old.letter_count, new.letter_count, changes.letter_count),
            ("volumes", old.volume_count, new.volume_count, changes.volume_count),
        ],
        "absolute_size_change": abs(changes.size),
        "file_changes": {"Added": changes.added, "Changed": changes.changed, "Removed": changes.removed},
    }


def build_shards_context(request: HttpRequest, database: Database) -> dict[str, Any]:
    version = get_version_or_404(database, request.GET.get("version", ""))
    count_parameter = request.GET.get("count", "")
    shard_count = (
        int(count_parameter)
        if count_parameter.isdecimal() and len(count_parameter) < 9
        else min(version.volume_count, 2)
    )
    context = {
        "version": version,
        "shard_count": shard_count,
        "has_alias_files": shard_count in version.shard_counts,
    }
    try:
        stored_shards = shards.plan_shards(version, shard_count)
    except DepotError as error:
        return context | {"error_message": str(error)}
    return context | {
        "shards": [stored_shard.shard for stored_shard in stored_shards],
        "max_letter_count": max(stored_shard.shard.letter_count for stored_shard in stored_shards),
        "jobs": list_active_jobs(Job.objects.filter(resource=database.resource)),
        "db_paths": "\n".join(stored_shard.db_path for stored_shard in stored_shards),
    }
