"""URL helpers. They are separate from the HTTP client, which is slow to import."""

from urllib.parse import urlsplit


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def redact_url(url: str) -> str:
    """Return `url` without its credentials, query and fragment, which may contain a secret."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
