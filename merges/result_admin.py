"""The admin views that merges and searches share."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from core.admin.base import (
    DetailPageAdmin,
    ReadOnlyAdmin,
    get_admin_url,
    render_live_cell,
    require_permission,
)
from core.exceptions import DepotError
from core.formatting import format_count
from core.templatetags.depot import render_badge, render_relative_time


class ResultAdmin(DetailPageAdmin, ReadOnlyAdmin):
    """For a model whose job stores files that can be downloaded, and that expire."""

    actions = ["delete_results"]
    list_filter = ["job__state", "expired"]
    # The service functions that a POST can call, by URL name. They take the object and a user name.
    operations: dict[str, Any] = {}
    deletion_warning = ""

    def create_download_response(self, request: HttpRequest, result: Any, name: str) -> HttpResponseBase:
        raise NotImplementedError

    def delete_result(self, result: Any) -> None:
        raise NotImplementedError

    def get_permission(self, action: str) -> str:
        return f"{self.opts.app_label}.{action}_{self.opts.model_name}"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(self.get_permission("add"))

    def has_remove_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(self.get_permission("delete"))

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view
        return [
            path(
                "<int:object_id>/files/<name>", view(self.download_view), name=self.get_url_name("download")
            ),
            *(
                path(
                    f"<int:object_id>/{name}/",
                    view(require_POST(self.operation_view)),
                    {"name": name},
                    name=self.get_url_name(name),
                )
                for name in self.operations
            ),
            *super().get_urls(),
        ]

    @admin.display(description="name", ordering="id")
    def render_name(self, result: Any) -> str:
        return format_html('<span class="d-link">{}</span>', result)

    @admin.display(description="state")
    def render_state(self, result: Any) -> str:
        return render_live_cell(f"state-{result.pk}", render_badge(result.state), result.is_active)

    @admin.display(description="requested", ordering="created_at")
    def render_created_at(self, result: Any) -> str:
        return render_relative_time(result.created_at)

    def download_view(self, request: HttpRequest, object_id: str, name: str) -> HttpResponseBase:
        result = self.get_visible_object(request, object_id)
        try:
            return self.create_download_response(request, result, name)
        except DepotError as error:
            messages.error(request, str(error))
            return HttpResponseRedirect(get_admin_url(result))

    def operation_view(self, request: HttpRequest, object_id: str, name: str) -> HttpResponse:
        require_permission(request, self.get_permission("add"))
        result = self.get_visible_object(request, object_id)
        try:
            self.operations[name](result, request.user.get_username())
        except DepotError as error:
            messages.error(request, str(error))
        return HttpResponseRedirect(get_admin_url(result))

    def delete_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        require_permission(request, self.get_permission("delete"))
        return self.delete_results(request, [self.get_visible_object(request, object_id)])

    @admin.action(description="Delete", permissions=["remove"])
    def delete_results(self, request: HttpRequest, results: Any) -> HttpResponse:
        list_url = reverse(f"admin:{self.get_url_name('changelist')}")
        if not request.POST.get("confirmed"):
            title = (
                f"Delete {format_count(len(results), self.opts.verbose_name, self.opts.verbose_name_plural)}?"
            )
            context = {"results": results, "warning": self.deletion_warning, "list_url": list_url}
            return self.render_page(request, "merges/delete.html", title, **context)
        for result in results:
            try:
                self.delete_result(result)
                self.log_deletions(request, [result])
                messages.success(request, f"Deleted {result}.")
            except DepotError as error:
                messages.error(request, str(error))
        return HttpResponseRedirect(list_url)
