"""Passes the versions that `blastdepot use` has leased to its child processes."""

import os

LEASED_VERSIONS_VARIABLE = "BLASTDEPOT_LEASED_VERSIONS"


def get_leased_label(database_name: str) -> str:
    """Return the label that the innermost `use` of `database_name` has leased, or an empty string."""
    pairs = (pair.partition("=") for pair in os.environ.get(LEASED_VERSIONS_VARIABLE, "").split())
    return next((label for name, _, label in pairs if name == database_name), "")


def export_leased_label(database_name: str, label: str) -> dict[str, str]:
    inherited_pairs = os.environ.get(LEASED_VERSIONS_VARIABLE, "")
    return {LEASED_VERSIONS_VARIABLE: f"{database_name}={label} {inherited_pairs}".strip()}
