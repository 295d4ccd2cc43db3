"""Single sign-on for existing accounts. It creates no accounts and grants no permissions."""

import logging
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST

logger = logging.getLogger(__name__)


class StaffOnlyAdapter(DefaultSocialAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        return False

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        is_linked = sociallogin.is_existing
        user = (
            sociallogin.user if is_linked else _find_unlinked_user(sociallogin.account.get_provider_account())
        )
        if user is None or not (user.is_active and user.is_staff):
            raise _build_login_error(
                request, "No active staff account matches your identity. Contact an administrator."
            )
        if not is_linked:
            sociallogin.connect(request, user)

    def on_authentication_error(self, request: HttpRequest, provider: Any, **details: Any) -> None:
        logger.warning("Single sign-on failed: %s %r", details.get("error"), details.get("exception"))
        raise _build_login_error(request, "Single sign-on failed or was cancelled. Try again.")


def _find_unlinked_user(account: Any) -> User | None:
    claims = account.get_user_data()
    name = claims.get(settings.OIDC_CLAIM)
    if not isinstance(name, str) or not name.isascii():
        return None
    if settings.OIDC_CLAIM == "email" and claims.get("email_verified") is not True:
        return None
    # An account stays linked to its first identity, so that a reassigned username cannot access it.
    linked_user_ids = SocialAccount.objects.values("user")
    users = list(User.objects.filter(username__iexact=name).exclude(pk__in=linked_user_ids))
    return users[0] if len(users) == 1 else None


def _build_login_error(request: HttpRequest, reason: str) -> Exception:
    messages.error(request, reason)
    error: Exception = ImmediateHttpResponse(redirect(settings.LOGIN_URL))
    return error


# Only allauth's login redirect and callback views are exposed.
urlpatterns = [
    path("<provider_id>/login/", require_POST(views.login), name="openid_connect_login"),
    path("<provider_id>/login/callback/", views.callback, name="openid_connect_callback"),
]
