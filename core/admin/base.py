"""Base classes and helpers for the admin pages of all apps."""

from functools import cache
from typing import Any

from django.contrib import admin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from unfold.admin import ModelAdmin
from unfold.admin.base import checkbox

from core.exceptions import DepotError
from core.formatting import replace_control_characters


@cache
def _render_checkbox_template() -> str:
    return str(checkbox.render(ACTION_CHECKBOX_NAME, "{}"))


class DepotAdmin(ModelAdmin):
    list_per_page = 25
    empty_message = ""

    @admin.display(description=ModelAdmin.action_checkbox.short_description)
    def action_checkbox(self, obj: Any) -> str:
        # Rendered once, because a widget per row takes a fifth of a changelist's rendering time.
        return format_html(_render_checkbox_template(), obj.pk)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if field and db_field.is_relation:  # Hide the related-object popup links.
            for action in ("add", "change", "delete", "view"):
                setattr(field.widget, f"can_{action}_related", False)
        return field

    def render_page(self, request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
        request.current_app = self.admin_site.name
        base_context = {**self.admin_site.each_context(request), "opts": self.opts, "title": title}
        return TemplateResponse(request, template, base_context | context)

    def get_visible_object(self, request: HttpRequest, object_id: str) -> Any:
        if not self.has_view_permission(request):
            raise PermissionDenied
        if instance := self.get_object(request, object_id):
            return instance
        raise Http404

    def get_url_name(self, name: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{name}"


class ReadOnlyAdmin(DepotAdmin):
    """For models that only the application writes."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class SinglePageAdmin(ReadOnlyAdmin):
    """Serves only `changelist_view`, with no per-object pages."""

    def get_urls(self) -> list[URLPattern]:
        return [
            path("", self.admin_site.admin_view(self.changelist_view), name=self.get_url_name("changelist"))
        ]


class DetailPageAdmin(DepotAdmin):
    """Serves `detail_view` instead of Django's change form for GET requests."""

    def detail_view(self, request: HttpRequest, instance: Any) -> HttpResponse:
        raise NotImplementedError

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method == "POST":
            return super().change_view(request, object_id, *args, **kwargs)  # type: ignore[no-any-return]
        return self.detail_view(request, self.get_visible_object(request, object_id))


def require_permission(request: HttpRequest, permission: str) -> None:
    if not request.user.has_perm(permission):
        raise PermissionDenied


def get_return_url(request: HttpRequest, fallback_url: str) -> str:
    """Return the POST parameter `next` if it is a local path, otherwise `fallback_url`."""
    next_url = request.POST.get("next", "")
    is_local = next_url.startswith("/") and url_has_allowed_host_and_scheme(next_url, None)
    return next_url if is_local else fallback_url


def redirect_back(request: HttpRequest, fallback_url: str = "") -> HttpResponse:
    return HttpResponseRedirect(get_return_url(request, fallback_url or reverse("admin:index")))


def get_admin_url(instance: Any) -> str:
    return reverse(f"admin:{instance._meta.app_label}_{instance._meta.model_name}_change", args=[instance.pk])


def render_link(instance: Any, text: object = None) -> str:
    return format_html('<a class="d-link" href="{}">{}</a>', get_admin_url(instance), text or instance)


def render_live_cell(element_id: str, content: str, is_busy: bool = False) -> str:
    """Render a changelist cell that depot.js refreshes by polling."""
    busy_marker = format_html("<i hidden {}></i>", "data-busy") if is_busy else ""
    return format_html('<div id="{}" data-live>{}{}</div>', element_id, content, busy_marker)


def is_superuser(request: HttpRequest) -> bool:
    return bool(getattr(request.user, "is_superuser", False))


def get_query_parameter(request: HttpRequest, parameter: str) -> str:
    """Return the value of `parameter` with control characters replaced, because PostgreSQL rejects NUL."""
    return replace_control_characters(request.GET.get(parameter, "")).strip()


class SuperuserOnlyAdmin(DepotAdmin):
    """Only superusers can modify these objects, because they control what the server reads and writes."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_superuser(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_superuser(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_superuser(request)


class ExternalCheckAdmin(DepotAdmin):
    """Runs `check_external` before Django's transaction, in which a slow store would block all writers."""

    def check_external(self, form: Any) -> None:
        """Raise DepotError if the valid `form` must not be saved. This may use the network."""
        raise NotImplementedError

    def changeform_view(self, request: Any, object_id: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if request.method == "POST":
            instance = self.get_visible_object(request, object_id) if object_id else None
            if not (
                self.has_change_permission(request, instance)
                if instance
                else self.has_add_permission(request)
            ):
                raise PermissionDenied
            form = self.get_form(request, instance, change=instance is not None)(
                request.POST, instance=instance
            )
            try:
                if form.is_valid():
                    self.check_external(form)
            except DepotError as error:
                request.external_error = str(error)
        return super().changeform_view(request, object_id, *args, **kwargs)

    def get_form(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> Any:
        form_class = super().get_form(request, obj, **kwargs)

        def reject_form(form: Any) -> None:
            raise ValidationError(message)

        if message := getattr(request, "external_error", ""):
            form_class.clean = reject_form  # The class is created for each request.
        return form_class
