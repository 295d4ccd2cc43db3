import pytest

from portal.checks import check_settings


def test_non_ascii_settings_file_loads_under_ascii_locale(depot):
    (depot.home / "private/settings.env").write_text("BLASTDEPOT_EMAIL_FROM=Zoë <zoe@example.org>\n", "utf-8")
    depot.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert depot.run_python(
        "from django.conf import settings; print(ascii(settings.DEFAULT_FROM_EMAIL))"
    ) == ("'Zo\\xeb <zoe@example.org>'\n")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BLASTDEPOT_GRACE_DAYS", "-1"),
        ("BLASTDEPOT_LEASE_SECONDS", "nan"),
        ("BLASTDEPOT_TIME_ZONE", "Europe"),
        ("PREPARE_DB_INCLUDE_TAXONOMY", "ture"),
        ("DATABASE_URL", "mysql://user:hunter2@127.0.0.1/name"),
        ("CELERY_BROKER_URL", "hunter2"),
    ],
)
def test_invalid_setting_error_names_variable_and_omits_value(depot, name, value):
    message = depot("alive", env={name: value}, expected_status=1).stderr
    assert message.startswith(f"error: The setting {name} must be")
    assert "hunter2" not in message


def test_check_settings_warns_about_probable_mistakes(settings, monkeypatch, tmp_path):
    settings.WEBHOOK_URL, settings.MERGE_ROOTS = "secret", [str(tmp_path), f"{tmp_path}/missing"]
    for name in ("BLASTDEPOT_GRACE_DAY", "BLASTDEPOT_DATABASE_URL", "BLASTDEPOT_TOKEN"):
        monkeypatch.setenv(name, "secret")
    messages = [message.msg for message in check_settings()]
    expected_hints = ["mean DATABASE_URL?", "mean BLASTDEPOT_GRACE_DAYS?", "WEBHOOK_URL", "/missing"]
    assert all(
        hint in text and "secret" not in text for hint, text in zip(expected_hints, messages, strict=True)
    )


def test_settings_file_is_parsed_and_environment_takes_precedence(depot):
    file_content = "\ufeffNIGHTLY_SYNC=False\r\n\r\n# note\r\nBLASTDEPOT_GRACE_DAYS=1\r\n"
    file_content += "export BLASTDEPOT_LEASE_SECONDS = '9' # comment\r\n"
    (depot.home / "private/settings.env").write_text(file_content)
    depot.env["BLASTDEPOT_GRACE_DAYS"] = "2"
    code = "from constance import config; from django.conf import settings as s\n"
    assert (
        depot.run_python(code + "print(config.NIGHTLY_SYNC, s.GRACE_DAYS, s.LEASE_SECONDS)") == "False 2 9\n"
    )
