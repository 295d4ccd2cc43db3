import re
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.utils.text import Truncator

from accounts.authentication import Caller
from core.admin.base import (
    get_admin_url,
    render_live_cell,
    require_permission,
)
from core.exceptions import DepotError
from jobs.selectors import serialize_job
from merges import services, web
from merges.forms import MergeForm
from merges.models import REPORT_FILE_NAME, RESULT_FILE_NAME, Merge
from merges.result_admin import ResultAdmin

MAX_CHART_SHARDS = 100
MAIN_FIELDS = ("files", "results_directory", "outfmt", "max_target_seqs", "expect_shards", "version", "name")


class AdminMergeForm(MergeForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():
            field.widget.attrs["class"] = "d-input"
        self.fields["files"].widget.attrs |= {
            "data-max-bytes": web.get_max_upload_bytes(),
            "data-max-files": settings.DATA_UPLOAD_MAX_NUMBER_FILES,
        }

    def clean_files(self) -> list[Any]:
        """Sort the files in natural order (shard_2 before shard_10). A browser sends them in any order."""
        return sorted(self.cleaned_data["files"], key=lambda file: re.sub(r"\d+", _pad_number, file.name))


def _pad_number(match: re.Match[str]) -> str:
    return match[0].zfill(20)


@admin.register(Merge)
class MergeAdmin(ResultAdmin):
    list_display = [
        "render_name",
        "render_state",
        "render_result",
        "searched_version",
        "requested_by",
        "render_created_at",
    ]
    search_fields = ["name", "requested_by", "searched_version", "results_directory"]
    search_help_text = "Name, requester, database or directory"
    operations = {"retry": services.retry_merge}
    deletion_warning = (
        "The merged result, the report and any uploaded files are deleted permanently. "
        "Results directories are not modified."
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Merge]:
        return Merge.objects.select_related("job").defer("report", "preview", "uploads")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        for merge in changelist.result_list:
            merge.redact_job_for(Caller.from_user(request.user))
        return changelist

    @admin.display(description="result")
    def render_result(self, merge: Merge) -> str:
        return render_live_cell(
            f"result-{merge.pk}", Truncator(merge.job.message if merge.job else "").chars(120)
        )

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        require_permission(request, "merges.add_merge")
        form = AdminMergeForm(request.POST, request.FILES) if request.method == "POST" else AdminMergeForm()
        try:
            if form.is_valid():
                caller = Caller.from_user(request.user)
                return HttpResponseRedirect(
                    get_admin_url(services.submit_merge(form, caller.name, owner=caller.principal))
                )
        except DepotError as error:
            form.add_error(None, str(error))
        main_fields = [
            form[name]
            for name in MAIN_FIELDS
            if name != "results_directory" or settings.MERGE_ROOTS or form[name].errors
        ]
        advanced_fields = [field for field in form if field.name not in MAIN_FIELDS]
        field_context = {
            "main_fields": main_fields,
            "advanced_fields": advanced_fields,
            "has_advanced_errors": any(field.errors for field in advanced_fields),
        }
        return self.render_page(request, "merges/add.html", "New merge", form=form, **field_context)

    def detail_view(self, request: HttpRequest, merge: Merge) -> HttpResponse:
        caller = Caller.from_user(request.user)
        merge.redact_for(caller)
        return self.render_page(
            request,
            "merges/merge.html",
            str(merge),
            original=merge,
            merge=merge,
            is_readable=merge.is_readable_by(caller),
            job=merge.job and serialize_job(merge.job),
            report=merge.report,
            downloads={"result": RESULT_FILE_NAME, "report": REPORT_FILE_NAME},
            **_build_chart_context(merge.report),
        )

    def create_download_response(self, request: HttpRequest, merge: Merge, name: str) -> HttpResponseBase:
        return web.create_download_response(merge, name, Caller.from_user(request.user))

    def delete_result(self, merge: Merge) -> None:
        services.delete_merge(merge)


def _build_chart_context(report: dict[str, Any]) -> dict[str, Any]:
    unit = report.get("counted")
    bars = [
        {"name": shard["name"], "input_count": shard[f"{unit}_in"], "output_count": shard[f"{unit}_out"]}
        for shard in report.get("shards", ())
    ]
    return {
        "bars": bars[:MAX_CHART_SHARDS],
        "omitted_bar_count": len(bars[MAX_CHART_SHARDS:]),
        "max_input_count": max((bar["input_count"] for bar in bars), default=0),
    }
