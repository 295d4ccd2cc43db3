"""Send one notification when a condition is raised, and one when it is cleared."""

import logging
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from core.clock import get_latest_valid_time
from core.exceptions import DepotError
from core.formatting import sanitize_for_sql
from databases.alerts import channels
from databases.alerts.conditions import INFO, evaluate_conditions
from databases.models import Alert
from jobs.recovery import FINISHED_JOB_RETENTION

logger = logging.getLogger(__name__)
RETRY_INTERVAL = timedelta(minutes=10)
# Given the channel timeouts, a batch finishes well before its lock expires after RETRY_INTERVAL.
BATCH_SIZE = 50


def update_alerts() -> None:
    _record_alerts()
    _deliver_alerts()


def _record_alerts() -> None:
    conditions_by_key = {
        condition.key: condition for condition in evaluate_conditions() if condition.severity != INFO
    }
    now, channel_names = timezone.now(), list(channels.get_configured_channels())
    active_alerts = Alert.objects.filter(cleared_at=None)
    active_keys = set(active_alerts.values_list("key", flat=True))
    if cleared_keys := active_keys - conditions_by_key.keys():
        active_alerts.filter(key__in=cleared_keys).update(
            cleared_at=now, pending_channels=channel_names, locked_until=now
        )
        Alert.objects.filter(cleared_at__lt=now - FINISHED_JOB_RETENTION).delete()
    new_alerts = [
        Alert(
            key=key,
            severity=condition.severity,
            database=condition.database,
            text=sanitize_for_sql(condition.text),
            pending_channels=channel_names,
        )
        for key, condition in conditions_by_key.items()
        if key not in active_keys
    ]
    Alert.objects.bulk_create(new_alerts, ignore_conflicts=True)


def _deliver_alerts() -> None:
    batch = _claim_batch()
    for channel_name, send_alerts in channels.get_configured_channels().items():
        try:
            for alert in send_alerts([alert for alert in batch if channel_name in alert.pending_channels]):
                alert.pending_channels.remove(channel_name)
                # If the alert was cleared concurrently, its channels stay pending for that notification.
                Alert.objects.filter(pk=alert.pk, cleared_at=alert.cleared_at).update(
                    pending_channels=alert.pending_channels
                )
        except DepotError as error:
            logger.warning("%s Delivery is retried in 10 minutes.", error)


def _claim_batch() -> list[Alert]:
    now = timezone.now()
    Alert.objects.filter(locked_until__gt=get_latest_valid_time() + RETRY_INTERVAL).update(locked_until=now)
    unlocked_alerts = Alert.objects.filter(locked_until__lte=now).exclude(pending_channels=[])
    if not (pending_alerts := list(unlocked_alerts.select_related("database").order_by("pk")[:BATCH_SIZE])):
        return []
    with transaction.atomic():
        for alert in pending_alerts:
            alert.pending_channels = [
                name for name in alert.pending_channels if name in channels.get_configured_channels()
            ]
        return [
            alert
            for alert in pending_alerts
            if unlocked_alerts.filter(pk=alert.pk, cleared_at=alert.cleared_at).update(
                locked_until=now + RETRY_INTERVAL, pending_channels=alert.pending_channels
            )
        ]
