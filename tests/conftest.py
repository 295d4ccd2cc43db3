from urllib.parse import urlsplit

import pytest
from django.apps import apps
from django.db import connection, transaction
from django.test import TransactionTestCase
from hypothesis import settings as hypothesis_settings
from requests.adapters import HTTPAdapter

from accounts.roles import create_groups
from core.home import create_home

pytest.register_assert_rewrite(
    *(f"tests.support.{name}" for name in ("clients", "depot", "inspectors", "merges", "pages", "site"))
)

pytest_plugins = [
    f"tests.support.fixtures.{name}"
    for name in ("depot", "mirror", "searches", "services", "site", "storage", "web")
]

CONSTANT_TABLES = {"auth_permission", "django_content_type"}

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def uses_sql(item):
    return bool(item.get_closest_marker("django_db") or {"db", "transactional_db"} & set(item.fixturenames))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(uses_sql, items):
        item.add_marker("sql")


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    if connection.vendor == "postgresql":
        url = urlsplit(request.getfixturevalue("postgres_server"))
        connection.settings_dict.update(
            HOST=url.hostname, PORT=url.port, USER=url.username, PASSWORD=url.password
        )


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Skip DROP DATABASE on the temporary PostgreSQL server: it fails if a thread has a connection."""
    return connection.vendor == "postgresql"


@pytest.fixture(scope="session", autouse=True)
def _use_fast_flush():
    """Replace Django's flush, which truncates every table and recreates all permissions after each test."""

    def delete_rows(test_case):
        tables = set(connection.introspection.django_table_names(only_existing=True)) - CONSTANT_TABLES
        with transaction.atomic(), connection.cursor() as cursor:
            for table in tables:
                cursor.execute(f"DELETE FROM {connection.ops.quote_name(table)}")
            create_groups([app for app in apps.get_app_configs() if app.models_module][-1], verbosity=0)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", delete_rows)
        yield


@pytest.fixture(autouse=True)
def _isolate_home(request, tmp_path_factory):
    """Give each test that uses SQL a new `HOME`, and therefore an empty default store."""
    if uses_sql(request.node):
        settings = request.getfixturevalue("settings")
        settings.HOME = tmp_path_factory.mktemp("home")
        settings.PRIVATE = settings.HOME / "private"
        settings.SCRATCH = settings.PRIVATE / "scratch"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("BLASTDEPOT_HOME", str(settings.HOME))
            create_home()
            yield
    else:
        yield


@pytest.fixture(autouse=True)
def _forbid_requests_in_transactions(request, monkeypatch):
    """Fail a test that sends an HTTP request in a transaction, where it would block every other writer.

    This applies only with `transactional_db`, because `db` wraps the test in a transaction.
    """
    violations, original_send = [], HTTPAdapter.send

    def send_and_record_violation(adapter, http_request, *args, **kwargs):
        if connection.in_atomic_block:
            violations.append(f"{http_request.method} {http_request.url}")
        return original_send(adapter, http_request, *args, **kwargs)

    if "transactional_db" in request.fixturenames:
        monkeypatch.setattr(HTTPAdapter, "send", send_and_record_violation)
    yield
    assert violations == []
