"""Declarations of a job type's admin actions, and of when they are available."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from databases.models import Database, Version


@dataclass(frozen=True)
class DatabaseStatus:
    """A database with its versions, newest first, so that availability checks need no query."""

    database: Database
    versions: list[Version]

    @property
    def live(self) -> Version | None:
        return self.database.live

    @property
    def has_upstream(self) -> bool:
        return bool(self.database.source_id or self.database.fasta)

    @property
    def newest_state(self) -> str:
        return self.versions[0].state if self.versions else ""

    @property
    def is_upstream_rejected(self) -> bool:
        rejected_fingerprints = {version.fingerprint for version in self.versions if version.rejected}
        return self.database.update_available and self.database.upstream_fingerprint in rejected_fingerprints

    def find_version(self, state: str) -> Version | None:
        return next((version for version in self.versions if version.state == state), None)


def _is_never_available(_: object) -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class AdminAction:
    # The sort key. The first action for which `is_next_step` is true becomes the main button.
    order: int
    hint: str
    # `name` and `label` default to those of the job type.
    name: str = ""
    label: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    is_primary: bool = False
    is_next_step: Callable[[DatabaseStatus], object] = _is_never_available
    is_button: Callable[[DatabaseStatus], object] = _is_never_available
    is_in_menu: Callable[[DatabaseStatus], object] = _is_never_available
    is_on_version_page: Callable[[Version], object] = _is_never_available
    # If set, the action needs a confirmation, whose page shows this text.
    confirmation: str = ""
    confirmation_title: str = "{label} {subject}?"
    is_dangerous: bool = False
