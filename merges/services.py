"""Operations on merges, shared by the admin, the API and the demo."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

from django.core.files import File
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.datastructures import MultiValueDict

from core.exceptions import DepotError
from core.formatting import format_single_line
from databases.models import Store, Version
from jobs.foreground import get_command_user, run_in_foreground
from jobs.models import Job
from jobs.queue import enqueue_job
from merges.expiry import delete_merge_files
from merges.forms import MergeForm
from merges.jobs import MergeJob
from merges.models import Merge, next_expiry
from merges.result_storage import get_result_store
from merges.streams import store_chunks

MAX_UPLOAD_DURATION = timedelta(hours=1)


def submit_merge(form: MergeForm, requested_by: str, *, owner: str = "", dispatch: bool = True) -> Merge:
    """Enqueue the merge that the valid `form` describes, or return an identical unfinished merge."""
    files = form.uploaded_files
    digests = [_compute_sha256(file) for _, file in files]
    values = {name: getattr(form.instance, name) for name in MergeForm.Meta.fields}
    values["uploads"] = [
        {"role": role, "name": format_single_line(Path(file.name or "").name), "size": file.size}
        for role, file in files
    ]
    request_digest = hashlib.sha256(
        json.dumps([requested_by, owner, values, digests], default=str).encode()
    ).hexdigest()
    if version := values["version"]:
        values["searched_version"] = f"{version.database.name} {version}"
    _clear_stale_request_digest(request_digest)
    merge, is_created = Merge.objects.get_or_create(
        request_digest=request_digest,
        defaults={"requested_by": requested_by, "owner": owner, "store": get_result_store(), **values},
    )
    if not is_created:
        return merge
    try:
        storage = merge.open_storage()
        if merge.store and merge.store.kind == Store.Kind.AZURE:
            storage.check_writable()  # Creates the container.
        for name, (_, file), digest in zip(merge.upload_names, files, digests, strict=True):
            store_chunks(storage, merge.get_file_path(name), file.chunks(), digest)
    except BaseException:
        # If the store itself failed, the expiry task deletes the files later.
        Merge.objects.filter(pk=merge.pk).update(expired=True, request_digest=None)
        with suppress(DepotError):
            delete_merge(merge)
        raise
    return _enqueue_merge(merge, requested_by, dispatch)


def retry_merge(merge: Merge, requested_by: str) -> Merge:
    """Enqueue a failed or cancelled merge again, for example after a missing batch has been added."""
    with transaction.atomic():
        merge = _lock_merge(merge)
        if merge.is_active:
            return merge
        if merge.state not in (Job.State.FAILED, Job.State.CANCELLED):
            raise DepotError(
                f"Only a failed or cancelled merge can be retried, "
                f"but the state of merge {merge.pk} is {merge.state}."
            )
        return _enqueue_merge(merge, requested_by, dispatch=True)


def delete_merge(merge: Merge) -> None:
    with transaction.atomic():
        if _lock_merge(merge).is_active:
            raise DepotError(f"Merge {merge.pk} has not finished. Cancel it first.")
        Merge.objects.filter(pk=merge.pk).update(expired=True)
    delete_merge_files(merge)
    Merge.objects.filter(pk=merge.pk).delete()


def merge_in_foreground(paths: Sequence[Path], name: str = "", version: Version | None = None) -> Merge:
    """Merge the files at `paths` in this process, and store the result in the portal."""
    with ExitStack() as stack:
        files = [File(stack.enter_context(path.open("rb")), path.name) for path in paths]
        form = MergeForm({"name": name, "version": version}, MultiValueDict({"files": files}))
        if not form.is_valid():
            raise DepotError(format_single_line(form.errors.as_text()))
        merge = submit_merge(form, get_command_user(), dispatch=False)
    run_in_foreground([merge.job] if merge.job else [])
    return Merge.objects.get(pk=merge.pk)


@transaction.atomic
def _enqueue_merge(merge: Merge, requested_by: str, dispatch: bool) -> Merge:
    merge.job = enqueue_job(MergeJob.name, f"merge:{merge.pk}", {}, requested_by, dispatch=dispatch)
    merge.expires_at = next_expiry()
    merge.save(update_fields=["job", "expires_at"])
    return merge


def _lock_merge(merge: Merge) -> Merge:
    if locked_merge := Merge.objects.select_for_update().filter(pk=merge.pk).first():
        return locked_merge
    raise DepotError(f"Merge {merge.pk} has been deleted.")


def _clear_stale_request_digest(request_digest: str) -> None:
    is_running = Q(job__state__in=Job.ACTIVE_STATES, job__cancel_requested=False)
    is_uploading = Q(job=None, created_at__gt=timezone.now() - MAX_UPLOAD_DURATION)
    Merge.objects.filter(request_digest=request_digest).exclude(is_running | is_uploading).update(
        request_digest=None
    )


def _compute_sha256(file: File[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    return digest.hexdigest()
