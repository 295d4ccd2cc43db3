from collections.abc import Iterable
from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Router
from ninja.errors import HttpError
from ninja.pagination import paginate
from pydantic import AfterValidator, Field

from accounts.authentication import require_permissions
from core.api.pagination import OffsetPagination
from core.api.schemas import RequestSchema, SafeText, drop_empty_filters
from core.exceptions import DepotError
from databases.api.lookup import convert_to_404, get_database_or_404
from databases.api.schemas import DatabaseResponse
from databases.models import Database
from databases.names import check_database_name
from databases.selectors import serialize_databases
from databases.services import tracking
from databases.services.lookup import find_source, find_store, get_catalog
from databases.sources.catalog import build_not_in_catalog_error

router = Router(tags=["databases"], auth=require_permissions("databases.view_database"))


class DatabasePolicyRequest(RequestSchema):
    """Omitted fields are not changed."""

    nightly: bool | None = None
    in_use_policy: Database.InUsePolicy | None = None
    keep: int | None = Field(
        None, ge=1, le=1000, description="The number of versions to keep, including the live version."
    )

    def get_changed_fields(self) -> dict[str, Any]:
        values = {"nightly": self.nightly, "in_use_policy": self.in_use_policy, "keep_count": self.keep}
        return {field: value for field, value in values.items() if value is not None}


def _validate_name(name: str) -> str:
    try:
        return check_database_name(name)
    except DepotError as error:
        raise ValueError(str(error)) from error


class TrackDatabaseRequest(DatabasePolicyRequest):
    name: Annotated[str, AfterValidator(_validate_name)]
    source: SafeText = Field("", description="If empty, the default source is used.")
    store: SafeText = Field("", description="If empty, the default store is used.")


@router.get("", response=list[DatabaseResponse])
@paginate(OffsetPagination, serialize=lambda request, databases: serialize_databases(databases))
def list_databases(
    request: HttpRequest,
    q: SafeText = "",
    source: SafeText = "",
    store: SafeText = "",
    installed: bool | None = None,
) -> Iterable[Any]:
    """List the tracked databases, ordered by name. `q` matches a substring of the name."""
    is_uninstalled = None if installed is None else not installed
    filters = drop_empty_filters(
        name__icontains=q, source__name=source, store__name=store, live__isnull=is_uninstalled
    )
    databases = Database.objects.tracked().filter(**filters).select_related("store", "source", "live")
    return databases.defer("live__build_log")


@router.post("", response={201: DatabaseResponse}, auth=require_permissions("databases.add_database"))
def post_database(request: HttpRequest, body: TrackDatabaseRequest) -> dict[str, Any]:
    """Track a database from a source's catalog. The `prepare` action or the next nightly run installs it."""
    # Tracking it again would replace its source, or clear a FASTA location that only a superuser may edit.
    if Database.objects.tracked().filter(name=body.name).exists():
        raise HttpError(409, f"{body.name} is already tracked.")
    with convert_to_404():
        source, store = find_source(body.source), find_store(body.store)
        catalog_names = list(get_catalog(source).values_list("name", flat=True))
        if catalog_names and body.name not in catalog_names:
            raise build_not_in_catalog_error(body.name, catalog_names)
    policy = body.get_changed_fields()
    return serialize_databases([tracking.track_database(body.name, source, store, **policy)])[0]


@router.get("/{name}", response=DatabaseResponse)
def get_database(request: HttpRequest, name: SafeText) -> dict[str, Any]:
    return serialize_databases([get_database_or_404(name)])[0]


@router.patch("/{name}", response=DatabaseResponse, auth=require_permissions("databases.change_database"))
def change_database(request: HttpRequest, name: SafeText, body: DatabasePolicyRequest) -> dict[str, Any]:
    return serialize_databases(
        [tracking.track_database(get_database_or_404(name).name, **body.get_changed_fields())]
    )[0]
