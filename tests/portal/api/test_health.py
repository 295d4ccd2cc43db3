import pytest
from django.db import OperationalError

from jobs.models import ServiceHeartbeat

pytestmark = pytest.mark.django_db


def test_health_check_reports_sql_availability_without_details(client, monkeypatch):
    assert client.get("/healthz").text == "ok\n"

    def raise_operational_error():
        raise OperationalError("secret")

    monkeypatch.setattr(ServiceHeartbeat.objects, "exists", raise_operational_error)
    response = client.get("/healthz")
    assert (response.status_code, response.text) == (503, "unavailable\n")
