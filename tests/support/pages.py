"""Parses admin pages and submits their forms."""

from lxml import html

STORE_FORM = {
    "kind": "filesystem",
    "directory_mode": "0755",
    "file_mode": "0644",
    "container": "blast-db",
    "secret_variable": "AZURE_STORAGE_CONNECTION_STRING",
    "window_hours": 2,
}


def get_page_text(response, xpath="//*[@id='main']"):
    """Return the text of the elements that match `xpath`, with whitespace normalized."""
    assert response.status_code == 200
    return " ".join(" ".join(evaluate_xpath(response, f"{xpath}//text()")).split())


def evaluate_xpath(response, xpath):
    return html.fromstring(response.text).xpath(xpath)


def get_change_url(instance):
    return f"/admin/{instance._meta.app_label}/{instance._meta.model_name}/{instance.pk}/change/"


def post_action(client, action, *databases, **fields):
    data = {"database": [database.pk for database in databases], **fields}
    return client.post(f"/admin/databases/database/act/{action}/", data, follow=True)


def submit_confirmation(client, action, confirmation):
    """Submit the confirmation page of `action` with the fields that a browser sends."""
    data = {}
    for field in evaluate_xpath(confirmation, "//form[@id='post']/input | //*[@form='post'][@name]"):
        data.setdefault(field.name, []).append(field.value or "")
    return client.post(f"/admin/databases/database/act/{action}/", data, follow=True)
