from typing import Any

from constance.admin import Config
from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest

from core import flags
from core.admin.base import SinglePageAdmin, redirect_back, require_permission
from core.models import FlagChange

CHANGES_PER_PAGE = 20
VALUES_BY_CHOICE = {"on": True, "off": False, "environment": None}

admin.site.unregister(Config)


@admin.register(Config)
class FlagAdmin(SinglePageAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.method == "POST":
            return self.set_flag_view(request)
        require_permission(request, "constance.view_config")
        page = Paginator(FlagChange.objects.all(), CHANGES_PER_PAGE).get_page(request.GET.get("page"))
        return self.render_page(
            request,
            "core/flags.html",
            "Feature flags",
            opts=None,
            flags=flags.list_flags(),
            changes=[(flags.TITLES.get(change.name, change.name), change) for change in page],
            page=page,
        )

    def set_flag_view(self, request: HttpRequest) -> HttpResponse:
        require_permission(request, "constance.change_config")
        name, _, choice = request.POST.get("set", "").partition("=")
        if name not in flags.TITLES or choice not in VALUES_BY_CHOICE:
            return HttpResponseBadRequest(
                "The parameter `set` must be FLAG=on, FLAG=off or FLAG=environment, with a valid flag name."
            )
        flags.set_flag(name, VALUES_BY_CHOICE[choice], request.user.get_username())
        change_text = "uses the environment default" if choice == "environment" else f"is {choice}"
        messages.success(request, f"“{flags.TITLES[name]}” {change_text}.")
        return redirect_back(request, request.path)
