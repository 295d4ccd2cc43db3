"""Feature flags. Each takes its value from an environment variable unless a user overrides it."""

from typing import Any

from constance.models import Constance
from constance.utils import get_values_for_keys
from django.conf import settings
from django.db import transaction
from django.db.models import Max
lazy from constance import config

from core.exceptions import DepotError
from core.models import FlagChange

TITLES = {
    "PREPARE_DB_INCLUDE_TAXONOMY": "Include taxonomy",
    "NIGHTLY_SYNC": "Nightly sync",
    "PAUSE_TRANSFERS": "Pause all transfers",
    "EXTENDED_OUTFMT": "Extended outfmt",
}


def list_flags() -> list[dict[str, Any]]:
    overridden_names = set(Constance.objects.values_list("key", flat=True))
    latest_ids = FlagChange.objects.order_by().values("name").annotate(last=Max("id")).values("last")
    latest_changes = {change.name: change for change in FlagChange.objects.filter(pk__in=latest_ids)}
    return [
        {
            "name": name,
            "title": TITLES[name],
            "description": description,
            "value": get_flag(name),
            "default": default,
            "overridden": name in overridden_names,
            "changed_by": latest_changes[name].changed_by if name in latest_changes else None,
            "changed_at": latest_changes[name].changed_at if name in latest_changes else None,
        }
        for name, (default, description, _) in settings.CONSTANCE_CONFIG.items()
    ]


@transaction.atomic
def set_flag(name: str, value: bool | None, changed_by: str) -> None:
    """Override the flag `name`. If `value` is None, remove the override so that the environment applies."""
    if name not in TITLES:
        raise DepotError(f"There is no flag named {name[:100]}. Valid names: {', '.join(TITLES)}.")
    override = Constance.objects.filter(key=name)
    previous_value = get_flag(name)
    if value == (previous_value if override.exists() else None):
        return
    if value is None:
        override.delete()
    else:
        setattr(config, name, value)
    action = "Reset to the environment default:" if value is None else "Set to"
    description = (
        f"{action} {_format_value(get_flag(name))}. Previous value: {_format_value(previous_value)}."
    )
    FlagChange.objects.create(name=name, value=value, description=description, changed_by=changed_by)


def _format_value(value: bool) -> str:
    return "on" if value else "off"


def get_flag(name: str) -> bool:
    # Reading through `constance.config` would store the default, which would then override the environment.
    return bool(get_values_for_keys([name])[name])
