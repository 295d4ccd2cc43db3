from core.exceptions import DepotError


class MergeError(DepotError):
    """The inputs or options cannot produce a correct result."""


def quote_text(text: bytes | str, max_length: int = 60) -> str:
    """Quote `text` for a message, truncated to `max_length` and with control characters escaped."""
    decoded = text if isinstance(text, str) else text[: 4 * max_length].decode(errors="replace")
    return repr(decoded[:max_length]) + ("..." if len(decoded) > max_length else "")
