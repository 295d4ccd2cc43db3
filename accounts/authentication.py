"""API authentication and authorization. Both run before the request body is read."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

from django.http import HttpRequest
from django.utils import timezone
from ninja.errors import HttpError
from ninja.security import HttpBearer, SessionAuth

from accounts import models
from accounts.models import hash_secret
from accounts.roles import PERMISSION_GETTERS_BY_SCOPE
from core.clock import is_since


@dataclass(frozen=True)
class Caller:
    name: str
    has_permission: Callable[[str], bool]
    # "user:ID" or "token:ID". Unlike a name, it is never reused for another account.
    principal: str

    @classmethod
    def from_user(cls, user: Any) -> Caller:
        return cls(user.get_username(), user.has_perm, f"user:{user.pk}")

    def require_permissions(self, *permissions: str) -> Caller:
        for permission in permissions:
            if not self.has_permission(permission):
                raise HttpError(403, f"{self.name} lacks the required permission {permission}.")
        return self


class TokenAuthentication(HttpBearer):
    def __init__(self, permissions: tuple[str, ...]) -> None:
        super().__init__()
        self.permissions = permissions

    def authenticate(self, request: HttpRequest, token: str) -> Caller:
        caller = authenticate_token(token.strip())
        if caller is None:
            raise HttpError(401, "This token is unknown or was revoked.")
        return caller.require_permissions(*self.permissions)


class SessionAuthentication(SessionAuth):
    def __init__(self, permissions: tuple[str, ...]) -> None:
        super().__init__()
        self.permissions = permissions

    def __call__(self, request: HttpRequest) -> Caller | None:
        user = request.user
        if not user.is_staff:
            return None
        caller = Caller.from_user(user).require_permissions(*self.permissions)
        # The CSRF check comes last, since it reads the body.
        return caller if super().__call__(request) else None


def require_permissions(*permissions: str) -> list[TokenAuthentication | SessionAuthentication]:
    """Return the authenticators for a route's `auth` argument, which require all `permissions`."""
    return [TokenAuthentication(permissions), SessionAuthentication(permissions)]


def get_caller(request: HttpRequest) -> Caller:
    return cast(Caller, request.auth)  # type: ignore[attr-defined]


# Avoids an UPDATE of `Token.used_at` on every request.
USED_AT_UPDATE_INTERVAL = timedelta(minutes=5)


def authenticate_token(secret: str) -> Caller | None:
    token = models.Token.objects.filter_valid().filter(digest=hash_secret(secret)).first()
    if token is None:
        return None
    now = timezone.now()
    if not is_since(token.used_at, now - USED_AT_UPDATE_INTERVAL):
        models.Token.objects.filter(pk=token.pk).update(used_at=now)
    # A username cannot contain a colon, so the caller's name cannot collide with one.
    return Caller(
        f"token:{token.name}", PERMISSION_GETTERS_BY_SCOPE[token.scope]().__contains__, f"token:{token.pk}"
    )
