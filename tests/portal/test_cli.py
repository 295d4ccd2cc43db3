import pytest

from tests.support.depot import Depot


def test_help_lists_project_commands_first_and_creates_no_home(tmp_path):
    depot = Depot(tmp_path / "home")
    overview = depot("--help").stdout
    assert overview.index("  merge ") < overview.index("  serve ") < overview.index("createsuperuser")
    usage = depot("help", "serve").stdout
    assert "127.0.0.1:8000" in usage
    assert "--pythonpath" not in usage
    assert not depot.home.exists()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [(["srve"], "Did you mean `serve`?"), (["serve", "--bind", "8000"], "HOST:PORT"), ([], "usage:")],
)
def test_usage_error_exits_with_status_2(depot, arguments, expected_message):
    result = depot(*arguments, expected_status=2)
    assert expected_message in result.stderr
    assert not result.stdout


def test_commands_do_not_import_web_apps_or_celery(depot):
    import_profile = depot("status", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in import_profile.splitlines()}
    assert "django.db" in modules
    assert not modules & {"unfold", "ninja", "celery", "pyarrow", "azure.core", "django.contrib.admin.sites"}
