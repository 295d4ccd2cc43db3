"""Template filters that format sizes, timestamps and statuses for admin pages."""

import re
from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from core.formatting import format_count, format_size

register = template.Library()

STATUSES_BY_CSS_CLASS = {
    "d-success": "live, current, complete, done, succeeded, updated, healthy, on, tracked, alive",
    "d-info": "running, staging, queued, updating, pruning, behind, pinned",
    "d-warning": "waiting, deferred, stale, partial, missing, paused, stopping, rejected, skipped, "
    "held, unverified",
    "d-error": "failed, damaged, failing, down",
}
_CSS_CLASS_BY_STATUS = {
    status: css_class
    for css_class, statuses in STATUSES_BY_CSS_CLASS.items()
    for status in statuses.split(", ")
}

register.filter(format_count)


@register.filter
def format_bytes(byte_count: float | None) -> str:
    return "" if byte_count is None else format_size(byte_count)


@register.filter
def format_duration(seconds: float) -> str:
    for unit, unit_seconds, min_unit_count in (("day", 86400, 2), ("hour", 3600, 1.5), ("minute", 60, 1)):
        if seconds >= unit_seconds * min_unit_count:
            return format_count(round(seconds / unit_seconds), unit)
    return format_count(round(seconds), "second")


@register.filter
def format_timestamp(timestamp: datetime | None) -> str:
    return f"{timezone.localtime(timestamp):%Y-%m-%d %H:%M %Z}" if timestamp else ""


@register.filter
def render_relative_time(timestamp: datetime | None) -> str:
    if not timestamp:
        return "never"
    elapsed_seconds = (timezone.now() - timestamp).total_seconds()
    text = (
        f"in {format_duration(-elapsed_seconds)}"
        if elapsed_seconds < -1
        else f"{format_duration(elapsed_seconds)} ago"
        if elapsed_seconds >= 60
        else "just now"
    )
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', timestamp.isoformat(), format_timestamp(timestamp), text
    )


@register.filter
def render_badge(status: str) -> str:
    if not status:
        return ""
    return format_html(
        '<span class="d-badge {}">{}</span>', _CSS_CLASS_BY_STATUS.get(status, "d-neutral"), status
    )


@register.filter
def format_percent(value: float, total: float) -> str:
    return f"{min(100 * value / total, 100):.1f}" if total else "0"


@register.filter
def format_molecule_type(dbtype: str) -> str:
    return {"nucl": "Nucleotide", "prot": "Protein"}.get(dbtype, "")


@register.filter
def render_inline_code(text: str) -> str:
    """Escape `text` and convert its backtick-quoted spans to <code> elements."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))
