from collections.abc import Iterable
from typing import Any

from django.http import HttpRequest
from ninja import Router
from ninja.pagination import paginate

from accounts.authentication import require_permissions
from core.api.pagination import OffsetPagination
from core.api.schemas import SafeText, drop_empty_filters
from databases.api.lookup import LIVE_ALIAS, get_database_or_404, get_version_or_404
from databases.api.schemas import ShardPlanResponse, VersionFileResponse, VersionResponse
from databases.models import StagedFile, Version
from databases.selectors import serialize_file, serialize_version
from databases.services.shards import plan_shards

router = Router(tags=["databases"], auth=require_permissions("databases.view_version"))


@router.get("/{name}/versions", response=list[VersionResponse])
@paginate(OffsetPagination, serialize=lambda request, versions: map(serialize_version, versions))
def list_versions(request: HttpRequest, name: SafeText, state: Version.State | None = None) -> Iterable[Any]:
    """List the database's versions, newest first, including pruned versions."""
    return get_database_or_404(name).versions.filter(**drop_empty_filters(state=state)).defer("build_log")


@router.get("/{name}/versions/{label}", response=VersionResponse)
def get_version(request: HttpRequest, name: SafeText, label: SafeText) -> dict[str, Any]:
    """Return the version with `label`. The label `live` is an alias for the live version."""
    return serialize_version(get_version_or_404(get_database_or_404(name), label))


@router.get(
    "/{name}/files", response=list[VersionFileResponse], auth=require_permissions("databases.view_stagedfile")
)
@paginate(OffsetPagination, serialize=lambda request, files: map(serialize_file, files))
def list_files(
    request: HttpRequest,
    name: SafeText,
    version: SafeText = LIVE_ALIAS,
    status: StagedFile.Status | None = None,
    role: StagedFile.Role | None = None,
    q: SafeText = "",
) -> Iterable[Any]:
    """List the files of `version`, ordered by name. `q` matches a substring of the name."""
    files = get_version_or_404(get_database_or_404(name), version).files.order_by("name", "archive")
    return files.filter(**drop_empty_filters(status=status, role=role, name__icontains=q))


@router.get("/{name}/shards/{int:count}", response=ShardPlanResponse)
def get_shard_plan(
    request: HttpRequest, name: SafeText, count: int, version: SafeText = LIVE_ALIAS
) -> dict[str, Any]:
    """Plan `count` shards. Each `db` is searchable if `made` is true. The `shards` action creates them."""
    selected_version = get_version_or_404(get_database_or_404(name), version)
    shards = [shard.to_json() for shard in plan_shards(selected_version, count)]
    return {
        "version": selected_version.label,
        "made": count in selected_version.shard_counts,
        "shards": shards,
    }
