"""Views for admin actions: check the permission, request a confirmation, and submit the jobs."""

from dataclasses import dataclass, fields

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from core.admin.base import DepotAdmin, get_admin_url, get_return_url, redirect_back, require_permission
from core.formatting import format_count, replace_control_characters
from databases.admin.available_actions import BoundAction
from databases.admin.common import get_version_or_404
from databases.jobs import submit_job
from databases.models import Database, Version
from jobs.admin import cancel_jobs
from jobs.models import Job

# Messages are stored in a cookie, whose size limits the number of links.
MAX_LINKED_JOBS = 8


class ActionParametersForm(forms.Form):
    """The parameters of one database's job."""

    def __init__(self, request: HttpRequest, bound_action: BoundAction, database: Database) -> None:
        super().__init__(request.POST if "confirmed" in request.POST else None, prefix=str(database.pk))
        self.database = database
        label = request.POST.get("version", "")
        self.fields.update(
            bound_action.job_type.get_confirmation_fields(bound_action.action, database, label)
        )
        for field in self.fields.values():
            field.widget.attrs |= {"class": "d-input", "form": "post"}


@dataclass(frozen=True)
class ConfirmationRow:
    form: ActionParametersForm
    deletion_plan: list[tuple[Version, str]]

    def has_work(self, bound_action: BoundAction) -> bool:
        retention_flags = [bool(reason) for _, reason in self.deletion_plan]
        return (
            not any(retention_flags)
            if bound_action.job_type.stops_tracking
            else bool(self.form.fields) or not all(retention_flags)
        )


def run_action(
    admin: DepotAdmin,
    request: HttpRequest,
    bound_action: BoundAction,
    databases: list[Database],
    default_url: str,
) -> HttpResponse:
    require_permission(request, bound_action.job_type.permission)
    if label := request.POST.get("version"):
        for database in databases:
            get_version_or_404(database, label)
    parameter_forms = [ActionParametersForm(request, bound_action, database) for database in databases]
    if bound_action.action.confirmation:
        if not all(form.is_valid() for form in parameter_forms):
            return _render_confirmation(
                admin, request, bound_action, parameter_forms, get_return_url(request, default_url)
            )
        parameter_forms = [
            form for form in parameter_forms if form.fields or bound_action.job_type.is_destructive
        ]
    _report_jobs(
        request, bound_action, [_submit_form(request, bound_action, form) for form in parameter_forms]
    )
    return redirect_back(request, default_url)


def cancel_database_jobs(request: HttpRequest, databases: list[Database], default_url: str) -> HttpResponse:
    resources = [database.resource for database in databases]
    cancel_jobs(request, Job.objects.filter(resource__in=resources, state__in=Job.ACTIVE_STATES))
    return redirect_back(request, default_url)


def _submit_form(request: HttpRequest, bound_action: BoundAction, form: ActionParametersForm) -> Job:
    job_type, database = bound_action.job_type, form.database
    values = bound_action.action.parameters | getattr(form, "cleaned_data", {})
    if any(field.name == "version" for field in fields(job_type)):
        values.setdefault("version", request.POST.get("version", ""))
    if job_type.is_destructive:
        values["versions"] = sorted(
            map(replace_control_characters, request.POST.getlist(f"{database.pk}-versions"))
        )
    return submit_job(job_type.name, database, request.user.get_username(), **values)


def _report_jobs(request: HttpRequest, bound_action: BoundAction, jobs: list[Job]) -> None:
    if not jobs:
        messages.info(request, f"“{bound_action.label}” does not apply to the selection. No job was queued.")
        return
    link_arguments = ((get_admin_url(job), job.subject) for job in jobs[:MAX_LINKED_JOBS])
    links = format_html_join(", ", '<a class="underline" href="{}">{}</a>', link_arguments)
    remainder = f" and {len(jobs) - MAX_LINKED_JOBS} more" if len(jobs) > MAX_LINKED_JOBS else ""
    messages.success(request, format_html("“{}” is queued for {}{}.", bound_action.label, links, remainder))


def _render_confirmation(
    admin: DepotAdmin,
    request: HttpRequest,
    bound_action: BoundAction,
    parameter_forms: list[ActionParametersForm],
    return_url: str,
) -> HttpResponse:
    rows = [
        ConfirmationRow(form, bound_action.job_type.plan_deletion(form.database)) for form in parameter_forms
    ]
    subject = rows[0].form.database if len(rows) == 1 else format_count(len(rows), "database")
    return admin.render_page(
        request,
        "databases/confirm.html",
        bound_action.label,
        opts=None,
        heading=bound_action.action.confirmation_title.format(label=bound_action.label, subject=subject),
        bound_action=bound_action,
        action=bound_action.action,
        is_destructive=bound_action.job_type.is_destructive,
        unavailable_text=bound_action.job_type.unavailable_text,
        affected_databases=[row.form.database for row in rows if row.has_work(bound_action)],
        rows=rows,
        next_url=reverse("admin:databases_database_changelist")
        if bound_action.job_type.stops_tracking
        else return_url,
        cancel_url=return_url,
    )
