"""The admin's name, colors and menu. Settings import this module, so it must not import models."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest
from django.templatetags.static import static
from django.urls import reverse

# Title, icon, URL name and required permission.
MENU = {
    "": [
        ("Dashboard", "space_dashboard", "admin:index", ""),
        ("Databases", "database", "admin:databases_database_changelist", "databases.view_database"),
        (
            "Catalog",
            "travel_explore",
            "admin:databases_catalogentry_changelist",
            "databases.view_catalogentry",
        ),
        ("Searches", "manage_search", "admin:searches_search_changelist", "searches.view_search"),
        ("Merges", "merge", "admin:merges_merge_changelist", "merges.view_merge"),
    ],
    "Activity": [
        ("Jobs", "manufacturing", "admin:jobs_job_changelist", "jobs.view_job"),
        ("Nightly runs", "bedtime", "admin:databases_nightlyrun_changelist", "databases.view_nightlyrun"),
        ("Versions", "history", "admin:databases_version_changelist", "databases.view_version"),
        ("Leases", "lock_clock", "admin:databases_lease_changelist", "databases.view_lease"),
    ],
    "Setup": [
        ("Sources", "cloud_download", "admin:databases_source_changelist", "databases.view_source"),
        ("Stores", "hard_drive", "admin:databases_store_changelist", "databases.view_store"),
        (
            "Schedules",
            "schedule",
            "admin:django_celery_beat_periodictask_changelist",
            "django_celery_beat.view_periodictask",
        ),
        ("Feature flags", "toggle_on", "admin:constance_config_changelist", "constance.view_config"),
    ],
    "Access": [
        ("Users", "person", "admin:auth_user_changelist", "auth.view_user"),
        ("Groups", "group", "admin:auth_group_changelist", "auth.view_group"),
        ("API tokens", "key", "admin:accounts_token_changelist", "accounts.view_token"),
        ("Failed sign-ins", "block", "admin:axes_accessattempt_changelist", "axes.view_accessattempt"),
    ],
}
TEAL = {
    "50": "#f0fdfa",
    "100": "#ccfbf1",
    "200": "#99f6e4",
    "300": "#5eead4",
    "400": "#2dd4bf",
    "500": "#14b8a6",
    "600": "#0b8177",
    "700": "#0f6b64",
    "800": "#115e59",
    "900": "#134e4a",
    "950": "#042f2e",
}


def build_navigation(request: HttpRequest) -> list[dict[str, Any]]:
    return [
        {
            "title": heading,
            "items": [
                {"title": title, "icon": icon, "link": reverse(url_name)}
                for title, icon, url_name, permission in items
                if not permission or request.user.has_perm(permission)
            ],
        }
        for heading, items in MENU.items()
    ]


def _create_static_url_getter(name: str) -> Callable[[HttpRequest], str]:
    return lambda request: static(f"core/{name}")


UNFOLD = {
    "SITE_TITLE": "BLAST Depot",
    "SITE_HEADER": "BLAST Depot",
    "SITE_SYMBOL": "genetics",
    "SITE_URL": None,
    "SITE_FAVICONS": [
        {"rel": "icon", "type": "image/svg+xml", "href": _create_static_url_getter("icon.svg")}
    ],
    "STYLES": [_create_static_url_getter("depot.css")],
    "SCRIPTS": [_create_static_url_getter("depot.js")],
    "COLORS": {"primary": TEAL},
    "SIDEBAR": {"navigation": build_navigation},
    "DASHBOARD_CALLBACK": "portal.dashboard.overview.build_dashboard_context",
}
