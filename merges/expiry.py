"""Deletes the files of expired merges. Their rows and reports are kept."""

import logging
from collections.abc import Callable
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from core.exceptions import DepotError
from jobs.models import Job
from merges.models import REPORT_FILE_NAME, RESULT_FILE_NAME, Merge

logger = logging.getLogger(__name__)


def delete_expired_files() -> int:
    return expire_results(Merge.objects.defer("report"), delete_merge_files, preview={})


def expire_results(rows: QuerySet[Any], delete_files: Callable[[Any], None], **cleared_fields: object) -> int:
    """Delete the files of the expired merges or searches among `rows`, and return their number.

    If a store is unavailable, its files are deleted by a later call.
    """
    overdue_rows = rows.filter(expires_at__lt=timezone.now(), expired=False)
    # Set `expired` first, so that no download or retry uses a partly deleted directory.
    overdue_rows.filter(Q(job=None) | ~Q(job__state__in=Job.ACTIVE_STATES)).update(
        expired=True, **cleared_fields
    )
    deleted_count = 0
    for row in rows.filter(expired=True).exclude(storage_key="").select_related("store"):
        try:
            delete_files(row)
        except DepotError as error:
            logger.warning(
                "Could not delete the files of expired %s %s: %s", row._meta.model_name, row.pk, error
            )
            continue
        deleted_count += rows.filter(pk=row.pk).update(storage_key="", store=None)
    return deleted_count


def delete_merge_files(merge: Merge) -> None:
    if merge.storage_key:
        merge.open_storage().delete_directory(
            merge.storage_directory, [RESULT_FILE_NAME, REPORT_FILE_NAME, *merge.upload_names]
        )
