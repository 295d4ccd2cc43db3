"""The root of the JSON API."""

from importlib.metadata import version
from typing import Any

from django.http import Http404, HttpRequest
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError

import databases.api
import jobs.api
import merges.api
import searches.api
from accounts.api_middleware import require_authentication
from accounts.authentication import require_permissions
from core.api import errors
from core.api.schemas import ErrorResponse
from portal.api import flags, metrics
from portal.dashboard.overview import get_overview


class DepotApi(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> Any:
        schema = super().get_openapi_schema(**options)
        schema["components"]["schemas"]["ErrorResponse"] = ErrorResponse.model_json_schema()
        content = {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorResponse"}}}
        for methods in schema["paths"].values():
            for operation in methods.values():
                operation["responses"]["default"] = {"description": "Any error", "content": content}
        return schema


api = DepotApi(
    title="BLAST Depot",
    version=version("blastdepot"),
    urls_namespace="api",
    auth=require_permissions(),
    docs=Swagger(settings={"validatorUrl": None, "persistAuthorization": False}),
    docs_decorator=require_authentication,
)
for _exception_class in (Exception, Http404, HttpError, ValidationError):
    api.exception_handler(_exception_class)(errors.handle_exception)


@api.get("/dashboard", tags=["portal"], auth=require_permissions("databases.view_database"))
def get_dashboard(request: HttpRequest) -> dict[str, Any]:
    """Return the data that the admin dashboard shows."""
    return get_overview()


api.add_router("", databases.api.router)
api.add_router("/jobs", jobs.api.router)
api.add_router("/merges", merges.api.router)
api.add_router("/searches", searches.api.router)
api.add_router("/flags", flags.router)
api.add_router("/metrics", metrics.router)
