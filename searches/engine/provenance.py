"""Records what produced a result."""

from datetime import UTC, datetime
from typing import Any
lazy from importlib.metadata import version as get_package_version

from databases.storage.stored_version import StoredVersion
from searches.engine.context import SearchContext
from searches.engine.results import read_report

PROVENANCE_FORMAT = 1
PROVENANCE_SUFFIX = ".provenance.json"


def build_provenance(context: SearchContext, command: list[str]) -> dict[str, Any]:
    """The caller adds the key "output", because the checksum depends on the format and the compression."""
    plan, report = context.plan, read_report(context.plan, context.workspace)
    current_set = StoredVersion.from_store(context.version.storage, plan.database, plan.label).manifest[
        "taxonomy"
    ]
    if current_set != plan.description["taxonomy"]["set"] and not context.find_taxonomy_directory():
        report.warnings.append(f"Warning: the taxonomy set changed to {current_set} during the search.")
    return {
        "format": PROVENANCE_FORMAT,
        "command": command,
        "program": plan.command.program_name,
        "blast_version": plan.blast_version,
        "blastdepot_version": get_package_version("blastdepot"),
        "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
        **plan.description,
        "queries": {"count": plan.query_count, "sha256": plan.query_sha256},
        "report": {
            "shards": plan.shard_count,
            "batches": len(plan.batches),
            "queries_at_limit": report.limited_query_count,
            "warnings": report.warnings,
        },
    }
