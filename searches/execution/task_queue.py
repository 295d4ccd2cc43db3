"""Hands a search's tasks to the attempts of its job, one at a time."""

from django.db.models import F, Min
from django.utils import timezone

from core.exceptions import describe_error
from core.sql_retry import retry_sql
from jobs.context import JobContext
from searches.engine.plan import Plan, Task
from searches.engine.workspace import Workspace
from searches.models import Search, SearchTask

MAX_CLAIMS = 10
State = SearchTask.State


class TaskQueue:
    def __init__(self, context: JobContext, search: Search) -> None:
        self._context, self._search = context, search
        self.rows = SearchTask.objects.filter(search=search)

    def synchronize_rows(self, plan: Plan, workspace: Workspace) -> None:
        """Create the rows, and set their states from `workspace`, which records the finished tasks."""
        stages = plan.list_stages()
        unfinished_tasks = set(
            workspace.list_unfinished_tasks(plan, [task for tasks in stages for task in tasks])
        )
        rows = [
            SearchTask(
                search=self._search,
                stage=stage,
                **task._asdict(),
                weight=plan.get_weight(task),
                state=State.PENDING if task in unfinished_tasks else State.DONE,
            )
            for stage, tasks in enumerate(stages)
            for task in tasks
        ]
        with self._context.fenced_transaction():
            SearchTask.objects.bulk_create(
                rows,
                batch_size=500,
                update_conflicts=True,
                unique_fields=["search", "stage", "shard", "batch"],
                update_fields=["state", "claim_count", "error"],
            )

    @retry_sql
    def claim_task(self) -> tuple[SearchTask | None, bool]:
        """Return a claimed task, if one can start, and whether another could start too."""
        attempt = self._context.attempt
        while True:
            with self._context.fenced_transaction():
                self._release_abandoned_tasks()
                stage = self.rows.exclude(state=State.DONE).aggregate(stage=Min("stage"))["stage"]
                stage_rows = self.rows.filter(stage=stage or 0)
                pending_rows = stage_rows.filter(state=State.PENDING)
                # Prefer the shard that this host has read, then one that no host has started.
                last_row = self.rows.filter(host=attempt.host).order_by("started_at").last()
                row = (
                    (last_row and pending_rows.filter(shard=last_row.shard).first())
                    or pending_rows.exclude(
                        shard__in=stage_rows.exclude(state=State.PENDING).values("shard")
                    ).first()
                    or pending_rows.first()
                )
                if not row or self.get_failure():
                    return None, False
                changes = {
                    "claimed_by": attempt.pk,
                    "claim_count": F("claim_count") + 1,
                    "host": attempt.host,
                }
                if pending_rows.filter(pk=row.pk).update(
                    state=State.RUNNING, started_at=timezone.now(), **changes
                ):
                    return row, pending_rows.exists()

    @retry_sql
    def finish_task(self, row: SearchTask, error: Exception | None = None) -> None:
        with self._context.fenced_transaction():
            self.rows.filter(pk=row.pk, claimed_by=self._context.attempt.pk).update(
                state=State.FAILED if error else State.DONE, error=describe_error(error) if error else ""
            )

    def get_failure(self) -> str:
        return self.rows.filter(state=State.FAILED).values_list("error", flat=True).first() or ""

    def _release_abandoned_tasks(self) -> None:
        abandoned_rows = self.rows.filter(state=State.RUNNING).exclude(
            claimed_by__in=self._context.job.attempts.values("pk")
        )
        message = f"A task's worker stopped {MAX_CLAIMS} times. Check whether the workers ran out of memory."
        abandoned_rows.filter(claim_count__gte=MAX_CLAIMS).update(state=State.FAILED, error=message)
        abandoned_rows.update(state=State.PENDING, claimed_by=None)


def get_task(row: SearchTask) -> Task:
    return Task(row.kind, row.shard, row.batch)  # type: ignore[arg-type]
