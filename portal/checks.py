"""Warnings about settings that are well formed but probably unintended, for `serve` and `check`."""

import os
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core import checks

from core.environment import requested_setting_names

SETTING_PREFIX = "BLASTDEPOT_"
CHECK_TAG = "blastdepot"


def check_settings(**_: Any) -> list[checks.CheckMessage]:
    return [
        checks.Warning(text, id="portal.W001")
        for text in (*_find_misspelled_settings(), *_find_unusable_settings())
    ]


def _find_misspelled_settings() -> Iterator[str]:
    names_by_suffix = {name.removeprefix(SETTING_PREFIX): name for name in requested_setting_names}
    for name in sorted(os.environ.keys() - requested_setting_names):
        if name.startswith(SETTING_PREFIX) and (
            matches := get_close_matches(name.removeprefix(SETTING_PREFIX), names_by_suffix, 1, 0.85)
        ):
            yield f"{name} is not a setting. Did you mean {names_by_suffix[matches[0]]}?"


def _find_unusable_settings() -> Iterator[str]:
    if settings.WEBHOOK_URL and not settings.WEBHOOK_URL.startswith(("https://", "http://")):
        yield "BLASTDEPOT_WEBHOOK_URL does not begin with https:// or http://, so alerts cannot be posted."
    if settings.EMAIL_URL and not settings.ALERT_EMAILS:
        yield "BLASTDEPOT_EMAIL_URL is set, but BLASTDEPOT_ALERT_EMAILS is empty."
    for root in settings.MERGE_ROOTS:
        if root.startswith(("/", "~/")) and not os.access(Path(root).expanduser(), os.R_OK | os.X_OK):
            yield f"BLASTDEPOT_MERGE_ROOTS contains {root}, which this user cannot read."
