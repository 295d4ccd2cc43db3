"""Validates names that are used as path components, and suggests corrections."""

import re
from collections.abc import Iterable
lazy import difflib

from core.exceptions import DepotError

SAFE_NAME_PATTERN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]*")


def check_name(name: str) -> str:
    if len(name) > 150 or not SAFE_NAME_PATTERN.fullmatch(name):
        raise DepotError(
            f"{name[:160]!r} is not a valid name. Use up to 150 letters, digits and _ . + -, "
            "starting with a letter or a digit."
        )
    return name


def suggest_names(name: str, names: Iterable[str]) -> str:
    names_by_lowercase = {candidate.lower(): candidate for candidate in names}
    matches = difflib.get_close_matches(name.lower(), names_by_lowercase)
    matches += [candidate for candidate in names_by_lowercase if candidate.startswith(name.lower())]
    suggestions = " or ".join(names_by_lowercase[candidate] for candidate in list(dict.fromkeys(matches))[:4])
    return suggestions and f"Did you mean {suggestions}?"
