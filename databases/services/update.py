"""Logic shared by updates from a source and from FASTA: whether to build, and how to record a failure."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from core.exceptions import DepotError, describe_error
from core.flags import get_flag
from databases.models import Database, StagedFile, Version
from databases.services import approval, backfill, failover, integrity, pruning, publishing, verification
from databases.services.taxonomy import attachment
from jobs.context import JobContext, JobResult

State = Version.State


@dataclass(frozen=True)
class Update:
    context: JobContext
    database: Database
    is_manual: bool
    # Whether to verify the live version's content, bypass caches, and build a rejected or older release.
    reprepare: bool = False
    # If set, any release other than the current one is held for approval with this reason.
    hold_reason: str = ""

    def get_planned_version(self) -> Version | None:
        """Return the version that an earlier attempt of this job saved in its checkpoint, if usable."""
        usable_states = (State.STAGING, State.WAITING, State.LIVE)
        return self.database.versions.filter(
            pk=self.context.job.checkpoint.get("version", 0), state__in=usable_states
        ).first()

    def resolve_without_build(self, fingerprint: str, release_date: str = "") -> JobResult | None:
        """Return the job's result if `fingerprint` needs no new version, or None if it needs a build."""
        database, current = self.database, self.database.intended_version
        if current and current.fingerprint == fingerprint:
            if result := self._keep_current_version(current, release_date):
                return result
            if not current.corruption:
                return None
        waiting_version = database.versions.filter(
            state=State.WAITING, fingerprint=fingerprint, corruption=""
        ).first()
        if waiting_version and not integrity.find_size_mismatches(waiting_version):
            return self.publish_version(waiting_version)
        objection = approval.find_release_objection(database, fingerprint, release_date)
        if not (current and objection):
            return None
        if self.reprepare:
            self._check_files(current)
            return None
        hint = f"Run `blastdepot sync {database} --reprepare` to fetch it and hold it for approval."
        if result := self._keep_current_version(current, release_date, f"{objection} {hint}"):
            return result
        raise DepotError(f"Version {current} is corrupt: {current.corruption} {objection} {hint}")

    def publish_version(self, version: Version, defer: bool = True) -> JobResult:
        self.context.save_checkpoint(version=version.pk)
        current = self.database.intended_version
        is_other_release = current is not None and current.fingerprint != version.fingerprint
        if self.hold_reason and is_other_release and not version.hold_reason:
            version.update_fields(hold_reason=self.hold_reason, needs_storage_sync=True)
            publishing.sync_pending_versions(self.context, self.database)
        return publishing.publish_version(self.context, version, defer=defer, is_manual=self.is_manual)

    @contextmanager
    def record_failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with self.context.fenced_transaction():
                self.database.update_fields(error=describe_error(error))
                for version in self.database.versions.filter(state=State.STAGING):
                    version.transition_to(State.FAILED, error=describe_error(error), reserved_bytes=0)
            raise
        self.database.update_fields(error="")

    def _keep_current_version(
        self, current: Version, release_date: str, message: str = ""
    ) -> JobResult | None:
        context, database = self.context, self.database
        if self.reprepare:
            if current.unverified:
                return None
            if not get_flag(attachment.TAXONOMY_FLAG) and current.taxonomy_state != Version.Taxonomy.OFF:
                return None
        self._check_files(current)
        corrupt_files = current.files.filter(status=StagedFile.Status.CORRUPT)
        corrupt_roles = set(corrupt_files.values_list("role", flat=True))
        if not current.corruption or corrupt_roles == {StagedFile.Role.TAXONOMY}:
            backfill.refresh_taxonomy_and_shards(
                context, current, bypass_cache=self.reprepare or bool(corrupt_roles)
            )
        if current.corruption:
            context.log(f"Version {current} is corrupt: {current.corruption}", is_warning=True)
            return None
        if corrupt_roles or database.withdrawn_id:
            failover.apply_to_store(context, database)
        for pending_version in database.versions.filter(
            state__in=(*Version.INCOMPLETE_STATES, State.WAITING)
        ):
            # Keep a pending version that is newer than the release of a lagging source.
            if not (message or pending_version.is_newer_than(release_date)):
                pruning.discard_version(context, pending_version)
        database.storage.prepare_version(database.name, current.label, current.dbtype)
        publishing.finish_switch(context, database, self.is_manual)
        summary = f"Version {current} is current, taxonomy {current.taxonomy_state}."
        return JobResult("unchanged", message or summary)

    def _check_files(self, current: Version) -> None:
        if self.reprepare:
            verification.check_stored_files(self.context, current)
        else:
            integrity.record_corruption(self.context, current, integrity.find_size_mismatches(current))
        if current.corruption:
            failover.apply_to_store(self.context, self.database)
            current.refresh_from_db()
            current.database = self.database
