"""Chromium against a running portal."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

PASSWORD = "pass phrase"
CREATE_USER_SCRIPT = """
from django.contrib.auth.models import Group, User

user = User.objects.create_user({group!r}.lower(), password={password!r}, is_staff=True)
user.groups.add(Group.objects.get(name={group!r}))
"""
TIMEOUT_MS = 60_000


@contextmanager
def open_portal(depot, group, *serve_arguments):
    """Yield a page on which a member of `group` has signed in. Any script or HTTP error fails the test."""
    depot.run_python(CREATE_USER_SCRIPT.format(group=group, password=PASSWORD))
    expect.set_options(timeout=TIMEOUT_MS)
    with depot.run_server(*serve_arguments) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            base_url=url,
            viewport={"width": 1280, "height": 720},
            permissions=["clipboard-read", "clipboard-write"],
        )
        page.set_default_timeout(TIMEOUT_MS)
        errors = []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type != "error" or errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or errors.append(request.url))
        page.on("response", lambda response: response.status < 400 or errors.append(response.url))
        page.goto("/")
        page.get_by_label("Username").fill(group.lower())
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        yield page
        assert errors == []


def click_element(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()
