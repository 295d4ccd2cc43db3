"""Admin pages for API tokens and failed sign-ins. No built-in group has permissions for them."""

from typing import Any

from axes.models import AccessAttempt
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from unfold.admin import ModelAdmin

from accounts.models import Token
from core.formatting import format_count


@admin.register(Token)
class TokenAdmin(ModelAdmin):
    list_display = ["name", "scope", "is_valid", "created_by", "created_at", "used_at"]
    list_filter = ["scope"]
    search_fields = ["name"]
    actions = ["revoke_selected"]

    @admin.display(boolean=True, description="valid")
    def is_valid(self, token: Token) -> bool:
        return token.revoked_at is None

    def get_fields(self, request: HttpRequest, obj: Token | None = None) -> list[str]:
        return ["name", "scope", *(["created_by", "created_at", "used_at", "revoked_at"] if obj else [])]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.is_superuser

    def has_change_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        """Keep revoked tokens, because jobs and leases refer to them."""
        return False

    def has_revoke_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("accounts.change_token")

    def save_model(self, request: HttpRequest, obj: Token, form: Any, change: bool) -> None:
        obj.created_by = request.user.get_username()
        obj.secret = obj.create_secret()  # type: ignore[attr-defined]
        obj.save()

    def response_add(self, request: HttpRequest, obj: Token, post_url_continue: Any = None) -> HttpResponse:
        # A separate page, because the messages framework would store the secret in a cookie.
        context = {**self.admin_site.each_context(request), "title": f"Token {obj}", "token": obj}
        return TemplateResponse(request, "accounts/new_token.html", context)

    @admin.action(description="Revoke", permissions=["revoke"])
    def revoke_selected(self, request: HttpRequest, tokens: QuerySet[Token]) -> None:
        valid_tokens = list(tokens.filter(revoked_at=None))
        for token in valid_tokens:
            Token.objects.filter(pk=token.pk).revoke()
            self.log_change(request, token, "Revoked.")
        self.message_user(request, f"Revoked {format_count(len(valid_tokens), 'token')}.")


@admin.register(AccessAttempt)
class FailedSignInAdmin(ModelAdmin):
    """Deleting a row ends its lockout."""

    list_display = fields = ["username", "ip_address", "failures_since_start", "attempt_time"]
    search_fields = ["username"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: AccessAttempt | None = None) -> bool:
        return False
