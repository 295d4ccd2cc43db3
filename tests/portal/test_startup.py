from tests.support.services import find_free_port


def test_unreachable_sql_server_error_names_setting_and_omits_password(depot):
    url = f"postgres://user:hunter2@127.0.0.1:{find_free_port()}/name"
    message = depot("alive", env={"DATABASE_URL": url}, expected_status=1).stderr
    assert "Check DATABASE_URL" in message
    assert "hunter2" not in message


def test_startup_applies_migrations_and_rejects_newer_schema(depot):
    depot("migrate", "portal", "zero")
    assert "No recent heartbeat" in depot("alive", expected_status=1).stderr
    assert depot.execute_sql("SELECT name FROM django_migrations WHERE app = 'portal'")
    depot.execute_sql("INSERT INTO django_migrations (app, name, applied) VALUES ('jobs', '0099_later', '')")
    assert "A newer BLAST Depot" in depot("alive", expected_status=1).stderr


def test_migrations_match_models_and_system_checks_pass(db):
    from django.core.management import call_command

    call_command("makemigrations", "jobs", "databases", "merges", "portal", check=True, dry_run=True)
    call_command("check", fail_level="WARNING")
