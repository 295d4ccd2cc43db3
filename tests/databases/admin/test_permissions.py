import re

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission
from django.urls import URLResolver

from databases.models import Database, Lease, NightlyRun, Source, Store, Version
from jobs.models import Job
from tests.support.clients import create_role_client
from tests.support.pages import evaluate_xpath

ROLES = ["anonymous", "no role", "Viewer", "Operator", "superuser"]
# The minimum role for (GET, POST) on each project route. None, or an unlisted route, denies every role.
MINIMUM_ROLES = {
    "": ("no role", "no role"),
    "constance/config/": ("Viewer", "Operator"),
    "django_celery_beat/periodictask/": ("Viewer", "Operator"),
    "databases/catalogentry/": ("Viewer", "Operator"),
    "databases/database/add/": ("superuser", "superuser"),
    "databases/database/act/check/": (None, "Operator"),
    "databases/database/named/alpha/": ("Viewer", "Viewer"),
    "databases/database/ID/change/": ("Viewer", "Operator"),
    "databases/database/ID/settings/": ("Viewer", "Operator"),
    "databases/database/ID/compare/": ("Viewer", "Viewer"),
    "databases/database/ID/shards/": ("Viewer", "Viewer"),
    "databases/lease/ID/delete/": ("Operator", "Operator"),
    "databases/store/ID/test/": (None, "superuser"),
    "databases/source/ID/delete/": ("superuser", "superuser"),
    "databases/store/ID/delete/": ("superuser", "superuser"),
    "jobs/job/ID/cancel/": (None, "Operator"),
    "jobs/job/ID/log/": ("Viewer", "Viewer"),
}
MODELS = {
    model._meta.model_name: model for model in (Database, Version, Lease, NightlyRun, Source, Store, Job)
}
for _name, _model in MODELS.items():
    _prefix = f"{_model._meta.app_label}/{_name}/"
    _editor_role = "superuser" if _model in (Source, Store) else None
    MINIMUM_ROLES = {
        _prefix: ("Viewer", "Viewer"),
        f"{_prefix}ID/history/": ("Viewer", "Viewer"),
        f"{_prefix}ID/change/": ("Viewer", _editor_role),
        f"{_prefix}add/": (_editor_role, _editor_role),
    } | MINIMUM_ROLES


def iter_routes(patterns, prefix=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from iter_routes(pattern.url_patterns, f"{prefix}{pattern.pattern}")
        elif pattern.name and "(?P" not in str(pattern.pattern):
            route = f"{prefix}{pattern.pattern}".replace("<slug:name>", "check").replace(
                "<str:name>", "alpha"
            )
            yield re.sub(r"<[^>]*>", "ID", route)


def is_accessible(client, method, route):
    if "ID" in route:
        model = MODELS.get(route.split("/")[1])
        route = route.replace("ID", str(model.objects.first().pk if model else 1))
    response = client.generic(method, f"/admin/{route}")
    assert response.status_code < 500
    return response.status_code not in (403, 404, 405) and "/login/" not in response.get("Location", "")


@pytest.mark.parametrize("role", ROLES)
def test_route_access_matches_minimum_role(database_rows, role):
    client = create_role_client(role)
    app_prefixes = ("databases/", "jobs/", "constance/", "django_celery_beat/")
    project_routes = [
        "",
        *(route for route in iter_routes(admin.site.get_urls()) if route.startswith(app_prefixes)),
    ]
    assert set(MINIMUM_ROLES) <= set(project_routes)
    for route in project_routes:
        for method, minimum_role in zip(("GET", "POST"), MINIMUM_ROLES.get(route, (None, None)), strict=True):
            expected = minimum_role is not None and ROLES.index(role) >= ROLES.index(minimum_role)
            assert is_accessible(client, method, route) == expected, f"{method} {route}"


def test_anonymous_user_can_only_access_login(database_rows):
    client = create_role_client("anonymous")
    for route in set(iter_routes(admin.site.get_urls())) - {"login/", "logout/"}:
        assert not is_accessible(client, "GET", route) and not is_accessible(client, "POST", route), route


def test_user_without_role_sees_no_databases(database_rows):
    page = create_role_client("no role").get("/admin/").text
    assert "no role yet" in page and "alpha" not in page


def test_model_permissions_do_not_grant_superuser_access(database_rows, operator_client):
    operator_client.user.user_permissions.set(Permission.objects.all())
    for route in ("databases/source", "databases/store", "databases/database", "auth/user", "auth/group"):
        assert operator_client.get(f"/admin/{route}/add/").status_code == 403
    own_user_url = f"/admin/auth/user/{operator_client.user.pk}"
    assert operator_client.post(f"{own_user_url}/change/", {"is_superuser": "on"}).status_code == 403
    assert operator_client.post(f"{own_user_url}/password/").status_code == 403


def test_every_menu_link_returns_200(database_rows, operator_client, superuser_client):
    for client, expected_link_count in ((operator_client, 13), (superuser_client, 17)):
        links = evaluate_xpath(client.get("/admin/"), "//*[@id='nav-sidebar-apps']//a/@href")
        assert [client.get(link).status_code for link in links] == [200] * expected_link_count
