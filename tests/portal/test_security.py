import runpy

import pytest

from core.exceptions import DepotError
from portal.settings import security

PROXY_ENV = {"BLASTDEPOT_TLS_PROXY": "true", "BLASTDEPOT_ALLOWED_HOSTS": "blast.example.org"}


def test_tls_proxy_mode_serves_only_health_check_over_http(db, client, settings, monkeypatch):
    for name, value in PROXY_ENV.items():
        monkeypatch.setenv(name, value)
    for name, value in runpy.run_path(security.__file__).items():
        if name.isupper():
            setattr(settings, name, value)
    http_headers = {"Host": "blast.example.org"}
    assert client.get("/healthz", headers=http_headers).status_code == 200
    assert client.get("/api/jobs", headers=http_headers)["Location"] == "https://blast.example.org/api/jobs"
    response = client.get("/admin/login/", headers=http_headers | {"X-Forwarded-Proto": "https"})
    assert response.cookies["csrftoken"]["secure"]
    assert client.get("/healthz", headers={"Host": "other.example.org"}).status_code == 400


@pytest.mark.parametrize(
    ("name", "value", "expected_message"),
    [
        ("BLASTDEPOT_ALLOWED_HOSTS", "https://blast.example.org", "no scheme or port"),
        ("BLASTDEPOT_ALLOWED_HOSTS", "blast.example.org:8000", "no scheme or port"),
        ("BLASTDEPOT_OIDC_ISSUER", "https://login.example.org/common/v2.0", "your own tenant"),
        ("BLASTDEPOT_OIDC_ISSUER", "http://login.example.org", "https://"),
        ("BLASTDEPOT_OIDC_ISSUER", "https://login.example.org", "BLASTDEPOT_OIDC_CLIENT_ID"),
    ],
)
def test_unsafe_or_incomplete_setting_is_rejected(monkeypatch, name, value, expected_message):
    monkeypatch.setenv(name, value)
    with pytest.raises(DepotError, match=expected_message):
        runpy.run_path(security.__file__)
