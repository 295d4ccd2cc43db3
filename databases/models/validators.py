from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from core.validators import convert_to_validation_error, validate_name
from databases.names import check_database_name

# Released migrations refer to these functions by their names in this module.
__all__ = ["validate_database_name", "validate_folder_url", "validate_location", "validate_name"]


def validate_database_name(name: str) -> None:
    with convert_to_validation_error():
        check_database_name(name)


def validate_url(url: str) -> None:
    with convert_to_validation_error():
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
            raise ValueError("Enter a complete URL that starts with http:// or https://.")
    if "@" in parts.netloc:
        raise ValidationError(
            "The URL must not contain credentials, because it is stored and displayed. Use ~/.netrc."
        )


def validate_folder_url(url: str) -> None:
    validate_url(url)
    if "?" in url or "#" in url:
        raise ValidationError("Enter the directory's URL without a query (?) or fragment (#).")


def validate_location(location: str) -> None:
    if "://" in location:
        validate_url(location)
    elif not location.startswith("/"):
        raise ValidationError("Enter an absolute path, or a URL that starts with http:// or https://.")
