"""Sessions, unauthenticated requests and the sign-in rate limit."""

import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import F
from django.test import Client

from jobs.models import Job
from tests.support.clients import create_user_client

pytestmark = pytest.mark.django_db


def test_session_post_requires_csrf_token(database):
    client = create_user_client("ada", "Operator", enforce_csrf_checks=True)
    client.send_request("POST", "databases/nt/check", expected_status=403)
    [csrf_token] = re.findall(r'data-csrf-token="(\w+)"', client.get("/api/docs").text)
    assert (
        client.post(
            "/api/databases/nt/check", "", "text/plain", headers={"X-CSRFToken": csrf_token}
        ).status_code
        == 202
    )
    assert Job.objects.get(kind="check").requested_by == "ada"


def post_login(username, password, address="192.0.2.1", **headers):
    form = {"username": username, "password": password, "next": "/admin/"}
    return Client(REMOTE_ADDR=address, headers=headers).post("/admin/login/", form).status_code


@pytest.fixture
def staff_user():
    return User.objects.create_user("ada", password="correct", is_staff=True)


def test_five_failed_logins_temporarily_lock_username_and_address(staff_user):
    status_codes = [post_login("ada", "wrong", X_Forwarded_For=f"10.0.0.{number}") for number in range(5)]
    assert status_codes == [200, 200, 200, 200, 429]
    assert post_login("ada", "correct") == 429
    assert post_login("ada", "correct", address="192.0.2.2") == 302
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=16))
    assert post_login("ada", "correct") == 302


def test_failed_logins_across_usernames_lock_address(staff_user, monkeypatch):
    monkeypatch.setattr("accounts.sign_in.MAX_FAILURES_PER_ADDRESS", 3)
    for username in "abc":
        post_login(username, "wrong")
    assert post_login("ada", "correct") == 429
    assert post_login("ada", "correct", address="192.0.2.2") == 302


@pytest.mark.parametrize(
    ("header", "expected_address"),
    [
        ("6.6.6.6, 10.0.0.1", "10.0.0.1"),
        ("10.0.0.1:5511", "10.0.0.1"),
        ("[::1]:55", "::1"),
        ("x", "192.0.2.1"),
    ],
)
def test_client_address_behind_proxy_is_last_forwarded_address(settings, header, expected_address):
    settings.TLS_PROXY = True
    post_login("ada", "wrong", X_Forwarded_For=header)
    assert AccessAttempt.objects.get().ip_address == expected_address


@pytest.mark.parametrize("path", ["/admin/login/", "/admin/merges/merge/add/", "/api/merges"])
def test_unauthenticated_upload_body_is_not_read(path):
    anonymous_client = Client(enforce_csrf_checks=True)
    anonymous_client.get("/admin/login/")
    response = anonymous_client.post(path, {"files": SimpleUploadedFile("big", bytes(3_000_000))})
    assert response.status_code in (302, 401)
    assert not response.wsgi_request._read_started
