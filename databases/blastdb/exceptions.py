from core.exceptions import DepotError


class CorruptDatabaseError(DepotError):
    """A file of a database is missing, or its content is invalid for its type."""


class MixedBuildError(DepotError):
    """The files are individually valid, but come from more than one build."""


class BlastError(DepotError):
    """BLAST+ is missing, or fails on a database."""


class ShardError(DepotError):
    """A database cannot be split into the requested shards."""


class BuildError(DepotError):
    """A database could not be built from a FASTA file. `log` is makeblastdb's output, if it ran."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def build_corruption_error(name: str, cause: str) -> CorruptDatabaseError:
    return CorruptDatabaseError(
        f"{name} {cause}. Download or build it again; if the error persists, check the source."
    )


def build_mixed_error(db: str, cause: str) -> MixedBuildError:
    return MixedBuildError(
        f"The files of {db} are mixed from two builds: {cause}. "
        "The source may be publishing a release; try again later."
    )
