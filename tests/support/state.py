"""Queries for the state of versions and alerts, and timestamps for aging rows."""

from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from databases.alerts.conditions import evaluate_conditions
from databases.models import Version


def get_time_days_ago(days):
    return timezone.now() - timedelta(days=days)


def get_version_states(versions):
    """Return the current SQL state of each version."""
    return [Version.objects.get(pk=version.pk).state for version in versions]


def get_version_path(version):
    """Return the absolute path of the directory of `version` in a filesystem store."""
    return Path(version.db_path).parent


def get_condition_keys():
    return [condition.key for condition in evaluate_conditions()]


def get_alert_keys():
    """Return the keys of the conditions whose severity is above "info"."""
    return [condition.key for condition in evaluate_conditions() if condition.severity != "info"]
