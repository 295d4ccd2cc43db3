import pytest
from django.contrib.admin.models import ADDITION, LogEntry
from django.contrib.auth.models import User
from django.db.models import ProtectedError

from tests.support.clients import CLIENT_FACTORIES, create_user_client


@pytest.mark.parametrize("is_deactivated_in_sql", [False, True])
def test_deactivation_invalidates_session(db, is_deactivated_in_sql):
    client, other_client = create_user_client("sam", "Viewer"), create_user_client("kim", "Viewer")
    user = User.objects.get(username="sam")
    user.is_active = False
    User.objects.filter(pk=user.pk).update(is_active=False) if is_deactivated_in_sql else user.save()
    user.is_active = True
    user.save()
    assert [session.get("/api/databases").status_code for session in (client, other_client)] == [401, 200]


@pytest.mark.parametrize("flag", ["is_active", "is_staff", "is_superuser"])
def test_last_superuser_cannot_be_demoted(db, flag):
    client = CLIENT_FACTORIES["superuser"]()
    url = f"/admin/auth/user/{User.objects.get().pk}/"
    form = {"username": "root", "is_active": "on", "is_staff": "on", "is_superuser": "on"} | {flag: ""}

    assert "No active superuser would remain" in client.post(f"{url}change/", form).text
    assert "No active superuser would remain" in client.post(f"{url}delete/", {"post": "yes"}).text
    User.objects.create(username="second", is_staff=True, is_superuser=True)
    assert client.post(f"{url}change/", form).status_code == 302


def test_user_with_audit_records_cannot_be_deleted(db):
    client, user = CLIENT_FACTORIES["superuser"](), User.objects.create(username="sam")
    LogEntry.objects.create(user=user, action_flag=ADDITION, object_repr="nt")
    bulk_deletion = {"action": "delete_selected", "_selected_action": user.pk, "post": "yes"}

    assert (
        "Deactivate the account" in client.post(f"/admin/auth/user/{user.pk}/delete/", {"post": "yes"}).text
    )
    assert "Deactivate the account" in client.post("/admin/auth/user/", bulk_deletion).text
    assert LogEntry.objects.count() == 1
    with pytest.raises(ProtectedError):
        user.delete()
