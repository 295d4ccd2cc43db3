"""Reads settings from environment variables. An empty value counts as unset. An invalid one is an error."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from core.exceptions import DepotError

ASSIGNMENT_PATTERN = re.compile(
    r"""(?:export\s+)?(?P<name>\w+)\s*=\s*"""
    r"""(?:(?P<quote>["'])(?P<quoted>[^\0]*)(?P=quote)|(?P<bare>[^\0]*?))(?:\s+#.*)?"""
)
BOOLEAN_VALUES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
requested_setting_names: set[str] = set()


def load_settings_file(path: Path) -> None:
    """Add the NAME=VALUE lines of `path` to the environment. A non-empty variable takes precedence."""
    for line_number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not (assignment := ASSIGNMENT_PATTERN.fullmatch(line.strip())):
            raise DepotError(
                f"Line {line_number} of {path} is not NAME=VALUE. Save the file as plain UTF-8 text."
            )
        if not os.environ.get(assignment["name"]):
            # As bytes, because the locale's encoding may be ASCII.
            value = assignment["quoted"] if assignment["quote"] else assignment["bare"]
            os.environb[assignment["name"].encode()] = value.encode()


def get_string(name: str, default: str = "") -> str:
    requested_setting_names.add(name)
    return os.environb.get(name.encode(), b"").decode(errors="surrogateescape").strip() or default


def get_list(name: str) -> list[str]:
    return [item.strip() for item in get_string(name).split(",") if item.strip()]


def get_boolean(name: str, default: bool) -> bool:
    with translate_setting_errors(name, "true or false"):
        return BOOLEAN_VALUES[get_string(name, str(default)).lower()]


def get_number(name: str, default: float, minimum: float = 0) -> float:
    with translate_setting_errors(name, f"a number from {minimum} to 1000000"):
        value = float(get_string(name, str(default)))
        if not minimum <= value <= 1e6:
            raise ValueError
    return int(value) if value.is_integer() else value


@contextmanager
def translate_setting_errors(name: str, expected_format: str) -> Iterator[None]:
    # The message omits the value, which may contain a password.
    try:
        yield
    except KeyError, ValueError, OSError:
        raise DepotError(f"The setting {name} must be {expected_format}.") from None
