from collections.abc import Iterable
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.text import Truncator
from django.views.decorators.http import require_POST

from core.admin.base import (
    DetailPageAdmin,
    ReadOnlyAdmin,
    get_admin_url,
    redirect_back,
    render_live_cell,
    require_permission,
)
from core.formatting import format_count
from core.templatetags.depot import format_percent, render_badge, render_relative_time
from jobs import queue
from jobs.models import Job
from jobs.privacy import can_read_details, redact_job
from jobs.registry import JOB_TYPES
from jobs.selectors import serialize_job

MAX_DISPLAYED_LOG_LINES = 500


def cancel_jobs(request: HttpRequest, jobs: Iterable[Job]) -> None:
    require_permission(request, "jobs.cancel_job")
    if cancelled_count := sum(queue.cancel_job(job, request.user.get_username()) for job in jobs):
        messages.success(request, f"Cancelled {format_count(cancelled_count, 'job')}.")
    else:
        messages.info(request, "There are no active jobs to cancel.")


class KindFilter(admin.SimpleListFilter):
    title = parameter_name = "kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return sorted(
            ((name, job_type.label) for name, job_type in JOB_TYPES.items()), key=lambda pair: pair[1]
        )

    def queryset(self, request: HttpRequest, queryset: QuerySet[Job]) -> QuerySet[Job]:
        return queryset.filter(kind=self.value()) if self.value() else queryset


@admin.register(Job)
class JobAdmin(DetailPageAdmin, ReadOnlyAdmin):
    list_display = ["render_title", "render_state", "render_result", "requested_by", "render_created_at"]
    list_filter = ["state", KindFilter]
    search_fields = ["resource", "requested_by"]
    search_help_text = "Database or user"
    actions = ["cancel_selected"]

    def get_urls(self) -> list[URLPattern]:
        admin_view = self.admin_site.admin_view
        return [
            path(
                "<int:object_id>/cancel/",
                admin_view(require_POST(self.cancel_view)),
                name=self.get_url_name("cancel"),
            ),
            path("<int:object_id>/log/", admin_view(self.log_view), name=self.get_url_name("log")),
            *super().get_urls(),
        ]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        for job in changelist.result_list:
            redact_job(job, request.user.has_perm)
        return changelist

    @admin.display(ordering="id", description="job")
    def render_title(self, job: Job) -> str:
        return format_html('<span class="d-link">{} {}</span>', serialize_job(job)["title"], job.subject)

    @admin.display(ordering="state", description="state")
    def render_state(self, job: Job) -> str:
        return render_live_cell(f"state-{job.pk}", render_badge(serialize_job(job)["state"]), job.active)

    @admin.display(description="result")
    def render_result(self, job: Job) -> str:
        text = job.message or job.outcome or job.phase
        if job.active and job.bytes_total:
            text = f"{job.phase} {format_percent(job.bytes_done, job.bytes_total)}%"
        return render_live_cell(f"result-{job.pk}", Truncator(text).chars(120))

    @admin.display(ordering="created_at", description="requested")
    def render_created_at(self, job: Job) -> str:
        return render_relative_time(job.created_at)

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("jobs.cancel_job")

    @admin.action(description="Cancel", permissions=["cancel"])
    def cancel_selected(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        cancel_jobs(request, jobs.filter(state__in=Job.ACTIVE_STATES))

    def cancel_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        job = self.get_visible_object(request, object_id)
        cancel_jobs(request, [job])
        return redirect_back(request, get_admin_url(job))

    def detail_view(self, request: HttpRequest, job: Job) -> HttpResponse:
        redact_job(job, request.user.has_perm)
        is_log_hidden = not can_read_details(job, request.user.has_perm)
        log_lines = [] if is_log_hidden else list(job.log.reverse()[:MAX_DISPLAYED_LOG_LINES])[::-1]
        return self.render_page(
            request,
            "jobs/job.html",
            str(job),
            original=job,
            job=serialize_job(job),
            duration_seconds=(job.finished_at - job.started_at).total_seconds()
            if job.finished_at and job.started_at
            else None,
            log_lines=log_lines,
            is_log_hidden=is_log_hidden,
            is_log_truncated=len(log_lines) == MAX_DISPLAYED_LOG_LINES,
            hosts=sorted({attempt.host.partition("/")[0] for attempt in job.attempts.all()}),
        )

    def log_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        job = self.get_visible_object(request, object_id)
        if not can_read_details(job, request.user.has_perm):
            raise PermissionDenied
        log_lines = (
            f"{line.created_at.isoformat(timespec='seconds')} {'warning: ' * line.is_warning}{line.text}\n"
            for line in job.log.all()
        )
        return HttpResponse(log_lines, content_type="text/plain; charset=utf-8")
