"""Invariants of user accounts, enforced at every entry point."""

from typing import Any

from django.contrib.admin.models import LogEntry
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import connection
from django.db.models import ProtectedError
from django.utils import timezone

from core.formatting import format_count

ADMINISTRATOR_FLAGS = ("is_active", "is_staff", "is_superuser")


def is_last_administrator(*users: User) -> bool:
    """Return whether only `users` can sign in and manage accounts. In a transaction, lock the rows."""
    administrators = User.objects.filter(**dict.fromkeys(ADMINISTRATOR_FLAGS, True)).order_by("pk")
    if connection.in_atomic_block:
        administrators = administrators.select_for_update()
    administrator_ids = set(administrators.values_list("pk", flat=True))
    return bool(administrator_ids) and administrator_ids <= {user.pk for user in users}


def end_sessions_on_access_change(instance: User, update_fields: Any = None, **_: Any) -> None:
    """Delete the user's sessions if `is_active` or `is_staff` changes.

    Reactivation counts too, which covers an account that was deactivated directly in SQL.
    """
    if update_fields is not None and {"is_active", "is_staff"}.isdisjoint(update_fields):
        return
    stored_user = User.objects.filter(pk=instance.pk or 0)
    if stored_user.exclude(is_active=instance.is_active, is_staff=instance.is_staff).exists():
        for session in Session.objects.filter(expire_date__gt=timezone.now()):
            if session.get_decoded().get(SESSION_KEY) == str(instance.pk):
                session.delete()


def protect_audit_entries(instance: User, **_: Any) -> None:
    """Raise ProtectedError if `instance` has admin log entries, which its deletion would cascade to."""
    if blocker := find_audit_blocker(instance):
        raise ProtectedError(blocker, {instance})


def find_audit_blocker(user: User) -> str:
    entry_count = LogEntry.objects.filter(user=user).count()
    return (
        f"{user} has {format_count(entry_count, 'audit record')}. Deactivate the account instead."
        if entry_count
        else ""
    )
