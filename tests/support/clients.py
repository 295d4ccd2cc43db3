"""Django test clients for each role and token scope."""

import json

from django.contrib.auth.models import Group, User
from django.test import Client

from accounts.models import Token


class ApiClient(Client):
    """A test client with JSON helpers. Their `path` is relative to /api/."""

    def send_request(self, method, path, body=None, expected_status=None):
        data = "" if body is None else json.dumps(body)
        response = self.generic(method, f"/api/{path}", data, "application/json")
        assert expected_status in (None, response.status_code), response.content
        return response

    def get_json(self, path):
        return self.send_request("GET", path, expected_status=200).json()

    def list_values(self, path, key="name"):
        """Return the value of `key` for each item of a paginated list."""
        return [item[key] for item in self.get_json(path)["items"]]


def create_token(scope, name=None):
    """Return the secret of a new token."""
    token = Token(name=name or scope, scope=scope)
    secret = token.create_secret()
    token.save()
    return secret


def create_bearer_client(secret):
    # CSRF checks are enforced, as they are for a real client.
    return ApiClient(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {secret}"})


def create_user_client(username, group=None, enforce_csrf_checks=False, client_class=ApiClient, **fields):
    """Return a client that is signed in as a new staff user, which is its `user` attribute."""
    client = client_class(enforce_csrf_checks=enforce_csrf_checks)
    client.user = User.objects.create(username=username, **{"is_staff": True} | fields)
    if group:
        client.user.groups.add(Group.objects.get(name=group))
    client.force_login(client.user)
    return client


def create_role_client(role):
    """`role` is "anonymous", "no role", "superuser" or the name of a group."""
    if role == "anonymous":
        return ApiClient()
    group = None if role in ("no role", "superuser") else role
    return create_user_client(role.lower(), group, is_superuser=role == "superuser")


def _create_revoked_client():
    secret = create_token("operate")
    Token.objects.revoke()
    return create_bearer_client(secret)


def _create_deactivated_client():
    client = create_user_client("deactivated", is_superuser=True)
    User.objects.update(is_active=False)
    return client


CLIENT_FACTORIES = {
    "anonymous": ApiClient,
    "invalid token": lambda: create_bearer_client("bdp_invalid"),
    "revoked token": _create_revoked_client,
    "deactivated": _create_deactivated_client,
    "not staff": lambda: create_user_client("nonstaff", "Operator", is_staff=False),
    "no group": lambda: create_user_client("new"),
    "read token": lambda: create_bearer_client(create_token("read")),
    "lease token": lambda: create_bearer_client(create_token("lease")),
    "operate token": lambda: create_bearer_client(create_token("operate")),
    "viewer": lambda: create_user_client("viewer", "Viewer"),
    "operator": lambda: create_user_client("operator", "Operator"),
    "superuser": lambda: create_user_client("root", is_superuser=True),
}
