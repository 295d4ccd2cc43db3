"""Formats sizes and counts, and sanitizes untrusted text."""

import re
from collections.abc import Sequence

PROGRESS_LINE_INTERVAL_SECONDS = 10


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5 or unit == "TB":
            break
        size /= 1000
    return f"{size:.0f} {unit}" if unit == "B" or size >= 100 else f"{size:.1f} {unit}"


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def replace_control_characters(text: str) -> str:
    """Replace control characters with "?", so that untrusted `text` cannot inject terminal escapes."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def format_single_line(text: str) -> str:
    return " ".join(replace_control_characters(text).split())


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, *([format_single_line(str(cell)) or "-" for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)


MAX_LOG_CHARACTERS = 20_000


def sanitize_for_sql(text: str) -> str:
    """Truncate `text`, remove NUL and replace lone surrogates. Upstream can send both, which SQL rejects."""
    return text[:MAX_LOG_CHARACTERS].replace("\0", "").encode(errors="replace").decode()
