"""Decides which updates must be held for approval before they are published."""

from databases.models import Database, Version

State = Version.State
# The fraction of the current version's letters that an update may lose without approval.
MAX_LOSS_FRACTION = 0.5
MAX_LOSS_FRACTION_IF_SIZE_UNKNOWN = 0.1
ROLLBACK_REASON = "The database was rolled back after this update had started."


def find_release_objection(database: Database, fingerprint: str, release_date: str) -> str:
    """Return why the release is not an update, or an empty string. `release_date` is empty for FASTA."""
    current = database.intended_version
    if current is None or current.fingerprint == fingerprint:
        return ""
    same_release_versions = database.versions.filter(fingerprint=fingerprint)
    if rejected_version := same_release_versions.filter(rejected=True).first():
        return (
            f"Upstream still has the release of version {rejected_version}, which was "
            f"{'rolled back' if rejected_version.live_at else 'rejected'}."
        )
    waiting_versions = database.versions.filter(state=State.WAITING, hold_reason="", corruption="")
    for version in (current, *waiting_versions.exclude(fingerprint=fingerprint)):
        # Dates have a resolution of one day. On the same day, the order of installation decides.
        is_predecessor = (
            bool(version.release and release_date)
            and release_date == version.upstream_date
            and same_release_versions.filter(pk__lt=version.pk).exclude(live_at=None).exists()
        )
        if is_predecessor or version.is_newer_than(release_date):
            return (
                f"Upstream has an older release ({release_date}) than version {version} "
                f"({version.upstream_date})."
            )
    return ""


def find_hold_reason(version: Version, is_size_checked: bool) -> str:
    """Return why `version` needs approval, or an empty string.

    `is_size_checked` is whether the download's size was compared with a size that the server announced.
    """
    database, current = version.database, version.database.intended_version
    is_from_source = version.release not in ("", Version.ADOPTED)
    release_date = version.upstream_date if is_from_source else ""
    if objection := find_release_objection(database, version.fingerprint, release_date):
        return objection
    max_fraction = MAX_LOSS_FRACTION if is_size_checked else MAX_LOSS_FRACTION_IF_SIZE_UNKNOWN
    if current is None or current.letter_count - version.letter_count <= max_fraction * current.letter_count:
        return ""
    return (
        f"It has {version.letter_count:,} letters in {version.sequence_count:,} sequences, "
        f"and version {current} has {current.letter_count:,} in {current.sequence_count:,}."
        f"{'' if is_size_checked else ' The server announced no size, so the download may be truncated.'}"
    )


def describe_hold(version: Version) -> str:
    database = version.database
    return (
        f"Version {version} of {database} is held for approval. {version.hold_reason} "
        f"Run `blastdepot approve {database}` or `blastdepot reject {database}`."
    )
