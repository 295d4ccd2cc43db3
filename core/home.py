"""The home directory. All users can traverse it to reach the store. Only its owner can access `private`."""

import os
from contextlib import suppress
from pathlib import Path
lazy import secrets
lazy import tempfile

lazy import psutil

from core.exceptions import DepotError

NETWORK_FILE_SYSTEMS = frozenset(
    {"afs", "beegfs", "ceph", "ceph-fuse", "cifs", "glusterfs", "gpfs", "lustre", "nfs", "nfs4"}
    | {"panfs", "smb3", "smbfs", "sshfs", "wekafs"}
)


SPACE_RESERVE_BYTES = 8 << 20


def get_home_path() -> Path:
    return Path(os.environ.get("BLASTDEPOT_HOME") or "~/.blastdepot").expanduser().resolve()


def has_own_home() -> bool:
    """Return whether the home directory exists and belongs to this user."""
    try:
        return (get_home_path() / "private").stat().st_uid == os.geteuid()
    except OSError:
        return False


def create_home() -> None:
    home = get_home_path()
    if home.exists() and not home.is_dir():
        raise DepotError(f"{home} is a file. Set BLASTDEPOT_HOME to a directory.")
    private_directory = home / "private"
    previous_umask = os.umask(0o022)
    try:
        home.mkdir(parents=True, exist_ok=True)
        # A non-empty directory keeps the mode that its owner set.
        if not private_directory.exists() and home.stat().st_uid == os.geteuid() and not any(home.iterdir()):
            home.chmod(0o711)
        private_directory.mkdir(0o700, exist_ok=True)
    except OSError as error:
        raise DepotError(
            f"Cannot set up {home}: {error.strerror}. Set BLASTDEPOT_HOME to a directory that you own."
        ) from None
    finally:
        os.umask(previous_umask)
    _check_owner(private_directory)
    (private_directory / "scratch").mkdir(0o700, exist_ok=True)
    _create_secret_key(private_directory / "secret_key")


def _check_owner(private_directory: Path) -> None:
    # Root would pass the permission checks, but create files that the service cannot modify.
    owner_uid = private_directory.stat().st_uid
    if owner_uid != os.geteuid():
        raise DepotError(
            f"{private_directory.parent} belongs to another user. "
            f"Run this command as that user (sudo -u '#{owner_uid}' ...). "
            "`search`, `shards`, `status`, `path`, `env`, `pull` and `cite` work for all users."
        )


def _create_secret_key(path: Path) -> None:
    if path.exists():
        return
    # The hard link is atomic and fails if `path` exists, so that concurrent first runs use the same key.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary_file, suppress(FileExistsError):
        temporary_file.write(secrets.token_urlsafe(50))
        temporary_file.flush()
        os.fsync(temporary_file.fileno())
        path.hardlink_to(temporary_file.name)


def maintain_space_reserve() -> None:
    """Keep a reserve file, and delete it when the disk is full so that SQLite can still record a prune."""
    reserve_path = get_home_path() / "private/scratch/space-reserve"
    with suppress(OSError):  # Without the reserve, only a full disk behaves differently.
        usage = os.statvfs(reserve_path.parent)
        free_bytes = usage.f_bavail * usage.f_frsize
        if free_bytes < SPACE_RESERVE_BYTES // 8:
            reserve_path.unlink()
        elif free_bytes > 2 * SPACE_RESERVE_BYTES and not reserve_path.exists():
            reserve_path.write_bytes(os.urandom(SPACE_RESERVE_BYTES))  # Random, because zeros compress.
            reserve_path.chmod(0o600)


def create_sqlite_file(path: Path) -> None:
    """Create `path` with mode 0600, which SQLite's journals inherit. Reject a network file system."""
    if (file_system_type := get_file_system_type(path)) in NETWORK_FILE_SYSTEMS:
        raise DepotError(
            f"{path} is on a network file system ({file_system_type}), where SQLite can lose data. "
            "Set BLASTDEPOT_HOME to a local directory and keep the databases on this file system with "
            "`blastdepot store add`, or use PostgreSQL (DATABASE_URL) and Redis (CELERY_BROKER_URL)."
        )
    if not path.exists():
        path.touch(0o600)


def get_file_system_type(path: Path) -> str:
    resolved_path = path.resolve()
    types_by_mount_point = {
        Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)
    }
    return next(
        (
            types_by_mount_point[directory]
            for directory in resolved_path.parents
            if directory in types_by_mount_point
        ),
        "",
    ).removeprefix("fuse.")
