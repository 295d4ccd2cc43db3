"""Heartbeats of the scheduler and the workers."""

from datetime import timedelta

from django.utils import timezone

from core.clock import get_recent_range
from core.processes import get_host_id, get_process_id, has_process_ended
from jobs.models import ServiceHeartbeat

HEARTBEAT_SECONDS = 20
HEARTBEAT_TIMEOUT = timedelta(minutes=2)


def record_heartbeat(*services: str, is_ready: bool = True) -> None:
    seen_at = timezone.now() if is_ready else None
    ServiceHeartbeat.objects.bulk_create(
        [
            ServiceHeartbeat(service=service, host=get_host_id(), process=get_process_id(), seen_at=seen_at)
            for service in services
        ],
        update_conflicts=True,
        unique_fields=["service", "host", "process"],
        update_fields=["seen_at"],
    )


def get_running_services() -> set[str]:
    """Return the services that at least one process, on any host, runs."""
    recent_heartbeats = ServiceHeartbeat.objects.filter(seen_at__range=get_recent_range(HEARTBEAT_TIMEOUT))
    return set(recent_heartbeats.values_list("service", flat=True))


def get_unresponsive_local_processes() -> list[ServiceHeartbeat]:
    local_heartbeats = ServiceHeartbeat.objects.filter(host=get_host_id())
    stale_heartbeats = local_heartbeats.exclude(seen_at__range=get_recent_range(HEARTBEAT_TIMEOUT))
    return [heartbeat for heartbeat in stale_heartbeats if not has_process_ended(heartbeat.process)]


def delete_old_heartbeats() -> None:
    ServiceHeartbeat.objects.filter(seen_at__lt=timezone.now() - timedelta(days=30)).delete()
