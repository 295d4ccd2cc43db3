import pytest
from django.contrib.auth.models import Group, Permission, User
from django.core.management.sql import emit_post_migrate_signal

from accounts import roles
from tests.support.clients import create_user_client

pytestmark = pytest.mark.django_db


def test_api_action_requires_its_own_permission(database):
    client = create_user_client("ada")
    User.objects.get().user_permissions.add(Permission.objects.get(codename="verify_database"))
    client.send_request("POST", "databases/nt/verify", expected_status=202)
    assert (
        "prune_database"
        in client.send_request("POST", "databases/nt/prune", expected_status=403).json()["detail"]
    )


def test_migrate_restores_role_groups_and_keeps_added_permissions():
    def get_group_permissions(group_name):
        rows = Group.objects.get(name=group_name).permissions.values_list(
            "content_type__app_label", "codename"
        )
        return {".".join(row) for row in rows}

    Group.objects.get(name="Viewer").permissions.add(Permission.objects.get(codename="view_user"))
    Group.objects.get(name="Operator").delete()
    emit_post_migrate_signal(0, False, "default")
    assert get_group_permissions("Viewer") == roles.get_viewer_permissions() | {"auth.view_user"}
    assert get_group_permissions("Operator") == roles.get_operator_permissions()
