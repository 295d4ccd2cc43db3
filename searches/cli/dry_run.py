"""The text that `blastdepot search --dry-run` prints."""

from core.formatting import format_count, format_size, format_table
from databases.storage.stored_version import StoredVersion
from searches.engine.plan import Plan
from searches.engine.planning import get_scanned_bytes, list_shards
from searches.engine.validation import get_unshardable_reason


def format_plan(plan: Plan, version: StoredVersion, executor_name: str, job_count: int) -> str:
    reason = get_unshardable_reason(plan.command, plan.outfmts, version)
    stages = ", then ".join(f"{len(stage):,} {stage[0].kind}" for stage in plan.list_stages())
    letter_count = sum(batch.letter_count for batch in plan.batches)
    lines = [
        f"Database: {plan.database}, version {plan.label}, {format_size(get_scanned_bytes(version))} in "
        + format_count(len(version.volumes.volumes), "volume"),
        f"Queries:  {plan.query_count:,} with {format_count(letter_count, 'letter')}",
        f"Shards:   {plan.shard_count:,}" + (f", because {reason}" if reason else ""),
        f"Batches:  {len(plan.batches):,} of up to "
        f"{format_count(max(batch.query_count for batch in plan.batches), 'query', 'queries')}",
        f"Tasks:    {stages}",
        f"Executor: {executor_name}, up to {format_count(job_count, 'task')} at once, "
        f"BLAST+ {plan.blast_version}",
    ]
    if plan.shard_count > 1:
        rows = [
            (
                number,
                shard.volumes[0].name,
                shard.volumes[-1].name,
                f"{shard.sequence_count:,}",
                format_size(get_scanned_bytes(version, shard)),
            )
            for number, shard in enumerate(list_shards(version, plan.shard_count), 1)
        ]
        lines += ["", format_table(("SHARD", "FIRST VOLUME", "LAST VOLUME", "SEQUENCES", "SIZE"), rows)]
    return "\n".join(lines)
