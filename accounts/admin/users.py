from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from accounts.users import ADMINISTRATOR_FLAGS, find_audit_blocker, is_last_administrator
from core.admin.base import SuperuserOnlyAdmin
from core.templatetags.depot import render_relative_time

admin.site.unregister([User, Group])


LAST_SUPERUSER_MESSAGE = "No active superuser would remain. Make another account a superuser first."


class UserForm(UserChangeForm):
    def clean(self) -> dict[str, Any]:
        cleaned_data: dict[str, Any] = super().clean()
        if not all(map(cleaned_data.get, ADMINISTRATOR_FLAGS)) and is_last_administrator(self.instance):
            raise ValidationError(LAST_SUPERUSER_MESSAGE)
        return cleaned_data


# Restricted to superusers, because permission to edit accounts allows creating a superuser.
@admin.register(User)
class UserAdmin(SuperuserOnlyAdmin, auth_admin.UserAdmin):  # type: ignore[type-arg, misc]
    form = UserForm
    add_form = UserCreationForm
    change_password_form = AdminPasswordChangeForm
    list_display = ["username", "email", "get_role", "is_active", "render_last_login"]
    readonly_fields = ["last_login", "date_joined"]
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2", "groups"]})]
    filter_horizontal = ["user_permissions"]
    compressed_fields = False

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "groups":
            help_text = (
                "A Researcher runs searches, and sees only their own. "
                "A Viewer has read-only access to the site. An Operator can also run actions and searches."
            )
            kwargs |= {
                "widget": UnfoldAdminCheckboxSelectMultipleWidget,
                "label": "Role",
                "help_text": help_text,
            }
        return super().formfield_for_manytomany(db_field, request, **kwargs)

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        # New accounts are staff, because their only purpose is to sign in to the admin.
        obj.is_staff = obj.is_staff or not change
        super().save_model(request, obj, form, change)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, ...]:
        deleted_objects, counts_by_model, missing_permissions, protected_objects = (
            super().get_deleted_objects(objs, request)
        )
        blockers = [LAST_SUPERUSER_MESSAGE] if is_last_administrator(*objs) else []
        blockers += filter(None, map(find_audit_blocker, objs))
        return (
            deleted_objects,
            counts_by_model,
            set() if blockers else missing_permissions,
            [*blockers, *protected_objects],
        )

    @admin.display(description="role")
    def get_role(self, user: User) -> str:
        return "Superuser" if user.is_superuser else ", ".join(map(str, user.groups.all())) or "None"

    @admin.display(ordering="last_login", description="last sign-in")
    def render_last_login(self, user: User) -> str:
        return render_relative_time(user.last_login)


@admin.register(Group)
class GroupAdmin(SuperuserOnlyAdmin, auth_admin.GroupAdmin):  # type: ignore[misc]
    compressed_fields = False
