import re
from io import StringIO

import pytest
from django.core.management import call_command

from accounts.models import Token
from core.exceptions import DepotError
from tests.support.clients import CLIENT_FACTORIES, create_bearer_client

pytestmark = pytest.mark.django_db


def run_token_command(*arguments):
    output = StringIO()
    call_command("token", *arguments, stdout=output, stderr=StringIO())
    return output.getvalue()


def test_token_is_stored_hashed_and_authenticates_until_revoked():
    secret = run_token_command("create", "cluster", "--scope", "lease").strip()
    assert run_token_command("list") == "cluster\tlease\tnever used\n"
    create_bearer_client(secret).get_json("jobs")
    assert "never" not in run_token_command("list")
    assert secret[4:] not in str(Token.objects.values().get())
    create_bearer_client(Token.objects.get().digest).send_request("GET", "jobs", expected_status=401)
    run_token_command("revoke", "cluster")
    assert (
        create_bearer_client(secret).send_request("GET", "jobs", expected_status=401)["WWW-Authenticate"]
        == "Bearer"
    )
    assert run_token_command("create", "cluster").strip() != secret


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["create", "one"], "A token named one already exists"),
        (["create", "a b"], "name"),
        (["revoke", "two"], "no valid"),
    ],
)
def test_token_command_rejects_invalid_arguments(arguments, expected_message):
    run_token_command("create", "one")
    with pytest.raises(DepotError, match=expected_message):
        run_token_command(*arguments)


def test_admin_displays_secret_once_and_revokes_token():
    client = CLIENT_FACTORIES["superuser"]()
    response = client.post("/admin/accounts/token/add/", {"name": "grafana", "scope": "read"})
    [secret] = re.findall(r"bdp_[\w-]+", response.text)
    assert "no-store" in response["Cache-Control"]
    create_bearer_client(secret).get_json("jobs")
    token = Token.objects.get(created_by="root")
    assert secret not in client.get(f"/admin/accounts/token/{token.pk}/change/").text
    assert (
        "A token named grafana already exists"
        in client.post("/admin/accounts/token/add/", {"name": "grafana", "scope": "read"}).text
    )
    client.post("/admin/accounts/token/", {"action": "revoke_selected", "_selected_action": token.pk})
    create_bearer_client(secret).send_request("GET", "jobs", expected_status=401)
