"""The email and webhook channels. A channel takes alerts and yields each one that it delivered."""

import html
import socket
from collections.abc import Callable, Iterator

import requests
from django.conf import settings
from django.core.mail import send_mail

from core.exceptions import DepotError
from core.formatting import format_single_line
from databases.models import Alert
from databases.sources.minimum_rate import MinimumRateAdapter

WEBHOOK_TIMEOUT_SECONDS = 5
Channel = Callable[[list[Alert]], Iterator[Alert]]


def get_configured_channels() -> dict[str, Channel]:
    channels = {
        "email": (settings.ALERT_EMAILS, _send_email),
        "webhook": (settings.WEBHOOK_URL, _send_webhooks),
    }
    return {name: channel for name, (destination, channel) in channels.items() if destination}


def _send_email(alerts: list[Alert]) -> Iterator[Alert]:
    """Send one message for all `alerts`, because a source outage fails all of its databases at once."""
    if not alerts:
        return
    subject_suffix = f" (and {len(alerts) - 1} more)" if len(alerts) > 1 else ""
    body = "\n\n".join([*map(_format_alert, alerts), f"BLAST Depot on {socket.gethostname()}\n"])
    subject = f"[BLAST Depot] {_format_alert(alerts[0])[:100]}{subject_suffix}"
    try:
        send_mail(subject, body, None, settings.ALERT_EMAILS)
    except (OSError, ValueError) as error:
        raise DepotError(
            f"Cannot send the alert email: {error}. Check BLASTDEPOT_EMAIL_URL and BLASTDEPOT_ALERT_EMAILS."
        ) from error
    yield from alerts


def _send_webhooks(alerts: list[Alert]) -> Iterator[Alert]:
    for alert in alerts:
        payload = {
            "id": alert.pk,
            "event": "cleared" if alert.cleared_at else "raised",
            "key": alert.key,
            "severity": alert.severity,
            "database": alert.database.name if alert.database else None,
            "at": (alert.cleared_at or alert.raised_at).isoformat(),
            "message": alert.text,
            # Chat services display this field, and parse <...> in it as a link or a mention.
            "text": html.escape(_format_alert(alert), quote=False),
        }
        if failure_reason := _post_webhook(payload):
            # The URL often contains a secret, so the message omits it.
            raise DepotError(f"The webhook failed: {failure_reason}. Check BLASTDEPOT_WEBHOOK_URL.")
        yield alert


def _post_webhook(body: object) -> str:
    """Post `body` as JSON. Return the reason for a failure, or an empty string on success."""
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, MinimumRateAdapter())
            response = session.post(
                settings.WEBHOOK_URL,
                json=body,
                timeout=WEBHOOK_TIMEOUT_SECONDS,
                allow_redirects=False,
                stream=True,
            )
            response.close()
            return "" if 200 <= response.status_code < 300 else f"status {response.status_code}"
    except requests.RequestException as error:
        return type(error).__name__


def _format_alert(alert: Alert) -> str:
    return ("Resolved: " if alert.cleared_at else "") + format_single_line(alert.text)
