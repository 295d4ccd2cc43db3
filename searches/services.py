"""Operations on searches, shared by the admin, the API, the command line and the demo."""

import hashlib
import json
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from core.exceptions import DepotError, LimitExceededError
from core.formatting import format_count, format_single_line
from core.streams import compute_sha256
from databases.models import Store
from jobs.models import Job, Semaphore
from jobs.queue import cancel_job, enqueue_job
from merges.models import next_expiry
from merges.result_storage import get_result_store
from searches.expiry import delete_search_files
from searches.forms import SPLITTING_FIELDS, SearchForm
from searches.jobs import SearchJob
from searches.models import Search, SearchQuerySet

MAX_UPLOAD_DURATION = timedelta(minutes=10)


def submit_search(
    form: SearchForm, requested_by: str, owner: str, *, resume: bool = False, dispatch: bool = True
) -> Search:
    """Enqueue the search that the valid `form` describes, or return the owner's identical unfinished search.

    With `resume`, also return an identical search that has succeeded, or retry one that has not.
    """
    values = form.cleaned_data
    fields = {
        "name": format_single_line(values["name"]),
        "database_name": form.stored_version.name,
        "program": form.command.program,
        "options": dict(form.command.options),
        "all_formats": values["all_formats"],
    }
    splitting = {key: values[name] for name, key in SPLITTING_FIELDS.items() if values[name]}
    checksums = {name: compute_sha256(path) for name, path in form.input_paths.items()}
    identity = [fields, values["version"], values["shards"], values["batch_size"], checksums]
    request_digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    with transaction.atomic():
        unfinished_searches = _lock_unfinished_searches(owner)
        candidates = (
            Search.objects.filter(owner=owner, expired=False).exclude(job=None)
            if resume
            else unfinished_searches
        )
        if search := candidates.filter(request_digest=request_digest).first():
            return (
                search
                if search.is_active or search.has_result or not search.job
                else retry_search(search, requested_by)
            )
        _require_capacity(unfinished_searches)
        search = Search.objects.create(
            requested_by=requested_by,
            owner=owner,
            request_digest=request_digest,
            version_label=form.stored_version.label,
            splitting=splitting,
            query_count=form.scanned_queries.query_count,
            store=get_result_store(),
            **fields,
        )
    try:
        storage = search.open_storage()
        if search.store and search.store.kind == Store.Kind.AZURE:
            storage.check_writable()  # Creates the container.
        for name, path in form.input_paths.items():
            storage.import_file(path, search.get_file_path(name), lambda chunk: None)
    except BaseException:
        # If the store itself failed, the expiry task deletes the files later.
        Search.objects.filter(pk=search.pk).update(expired=True)
        with suppress(DepotError):
            delete_search(search)
        raise
    return _enqueue_search(search, requested_by, dispatch)


def cancel_search(search: Search, requested_by: str) -> None:
    if not search.job or not (cancel_job(search.job, requested_by) or search.is_active):
        raise DepotError(f"Search {search.pk} cannot be cancelled: its state is {search.state}.")


@transaction.atomic
def retry_search(search: Search, requested_by: str) -> Search:
    """Enqueue a failed or cancelled search again. Its finished tasks are not repeated."""
    unfinished_searches = _lock_unfinished_searches(search.owner)
    search = _lock_search(search)
    if search.is_active:
        return search
    if search.state not in (Job.State.FAILED, Job.State.CANCELLED):
        raise DepotError(
            "Only a failed or cancelled search can be resumed, "
            f"but the state of search {search.pk} is {search.state}."
        )
    _require_capacity(unfinished_searches)
    return _enqueue_search(search, requested_by, dispatch=True)


def delete_search(search: Search) -> None:
    with transaction.atomic():
        if _lock_search(search).is_active:
            raise DepotError(f"Search {search.pk} has not finished. Cancel it first.")
        Search.objects.filter(pk=search.pk).update(expired=True)
    delete_search_files(search)
    Search.objects.filter(pk=search.pk).delete()


@transaction.atomic
def _enqueue_search(search: Search, requested_by: str, dispatch: bool) -> Search:
    search.job = enqueue_job(SearchJob.name, f"search:{search.pk}", {}, requested_by, dispatch=dispatch)
    search.expires_at = next_expiry()
    search.save(update_fields=["job", "expires_at"])
    return search


def _lock_unfinished_searches(owner: str) -> SearchQuerySet:
    """Serialize the owner's submissions until the transaction ends, so that the limit is exact."""
    semaphore, _ = Semaphore.objects.get_or_create(name=f"searches:{owner}")
    Semaphore.objects.filter(pk=semaphore.pk).update(request_count=F("request_count") + 1)
    is_running = Q(job__state__in=Job.ACTIVE_STATES, job__cancel_requested=False)
    is_uploading = Q(job=None, created_at__gt=timezone.now() - MAX_UPLOAD_DURATION)
    return Search.objects.filter(is_running | is_uploading, owner=owner, expired=False)


def _require_capacity(unfinished_searches: SearchQuerySet) -> None:
    if unfinished_searches.count() >= settings.SEARCHES_PER_USER:
        limit_text = format_count(int(settings.SEARCHES_PER_USER), "unfinished search", "unfinished searches")
        raise LimitExceededError(f"An account can have {limit_text}. Wait for one to finish, or cancel one.")


def _lock_search(search: Search) -> Search:
    if locked_search := Search.objects.select_for_update().filter(pk=search.pk).first():
        return locked_search
    raise DepotError(f"Search {search.pk} has been deleted.")
