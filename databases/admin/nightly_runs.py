from collections import Counter
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html_join

from core.admin.base import DetailPageAdmin, ReadOnlyAdmin
from core.templatetags.depot import render_badge
from databases.models import NightlyRun, NightlyRunResult
from databases.scheduling.nightly import get_result


def count_outcomes(nightly_run: NightlyRun) -> dict[str, int]:
    results = nightly_run.results.all()
    prefetch_related_objects([result for result in results if not result.outcome], "job")
    return dict(Counter(get_result(result)[0] for result in results))


@admin.register(NightlyRun)
class NightlyRunAdmin(DetailPageAdmin, ReadOnlyAdmin):
    list_display = ["__str__", "render_outcomes"]
    list_per_page = 20
    empty_message = "Each nightly run records an outcome for every database."

    def get_queryset(self, request: HttpRequest) -> QuerySet[NightlyRun]:
        return NightlyRun.objects.prefetch_related("results")

    @admin.display(description="outcome")
    def render_outcomes(self, nightly_run: NightlyRun) -> str:
        counts = (
            (count, render_badge(outcome)) for outcome, count in sorted(count_outcomes(nightly_run).items())
        )
        return format_html_join(" \N{EM SPACE}", "{} {}", counts) or "No databases to sync"

    def detail_view(self, request: HttpRequest, nightly_run: Any) -> HttpResponse:
        results = NightlyRunResult.objects.filter(nightly_run=nightly_run).select_related("database", "job")
        rows = [(result, *get_result(result)) for result in results]
        return self.render_page(
            request, "databases/nightly_run.html", str(nightly_run), original=nightly_run, rows=rows
        )
