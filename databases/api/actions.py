"""One route for each job type that has a permission. Its body is derived from the type's parameters."""

from dataclasses import MISSING, fields
from typing import Any

from django.http import HttpRequest
from ninja import Body, Router
from pydantic import Field, create_model

from accounts.authentication import get_caller, require_permissions
from core.api.schemas import RequestSchema, SafeText
from databases.api.lookup import get_database_or_404, get_version_or_404
from databases.jobs import DATABASE_JOB_TYPES, submit_job
from databases.jobs.base import DatabaseJob
from jobs.api import JobResponse
from jobs.models import Job

router = Router(tags=["actions"])
API_FIELD_TYPES: dict[Any, Any] = {str: SafeText | None, list[str] | None: list[SafeText] | None}


def _create_body_schema(job_type: type[DatabaseJob]) -> type[RequestSchema]:
    field_definitions: dict[str, Any] = {}
    for field in fields(job_type):
        if "api" in field.metadata:
            default = (
                ... if field.default is MISSING else None if field.type in API_FIELD_TYPES else field.default
            )
            field_definitions[field.name] = (
                API_FIELD_TYPES.get(field.type, field.type),
                Field(default, **field.metadata["api"]),
            )
    return create_model(f"{job_type.name.capitalize()}Request", __base__=RequestSchema, **field_definitions)


def _add_route(route: str, job_type: type[DatabaseJob]) -> None:
    schema = _create_body_schema(job_type)
    is_body_required = any(field.is_required() for field in schema.model_fields.values())

    @router.post(
        f"/{{name}}/{route}",
        response={202: JobResponse},
        auth=require_permissions(job_type.permission),
        operation_id=f"{route}_database",
        url_name=f"{route}_database",
        summary=job_type.label,
        description="Queues a job. While it is active, the same request returns the same job.",
    )
    def submit_action(
        request: HttpRequest,
        name: SafeText,
        body: schema = Body(... if is_body_required else schema()),  # type: ignore[valid-type,type-arg]  # noqa: B008
    ) -> Job:
        database = get_database_or_404(name)
        values: dict[str, Any] = dict(body)
        if values.get("version"):
            values["version"] = get_version_or_404(database, values["version"]).label
        return submit_job(job_type.name, database, get_caller(request).name, **values)


for _job_type in DATABASE_JOB_TYPES.values():
    for _route in (_job_type.name, *_job_type.route_aliases) if _job_type.permission else ():
        _add_route(_route, _job_type)
