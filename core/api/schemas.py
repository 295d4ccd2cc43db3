"""Schemas and query helpers shared by all API routers."""

from typing import Annotated

from django.db.models import Model, QuerySet
from django.http import Http404
from pydantic import BaseModel, ConfigDict, StringConstraints

# PostgreSQL rejects NUL, and terminals interpret the other control characters.
SafeText = Annotated[str, StringConstraints(max_length=255, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]


class RequestSchema(BaseModel):
    """A JSON request body. Unknown fields are rejected, so that a misspelled one cannot select a default."""

    model_config = ConfigDict(extra="forbid")


class ResponseSchema(BaseModel):
    """Built from model attributes. Several times faster than ninja's Schema, which resolves each field."""

    model_config = ConfigDict(from_attributes=True)


class ErrorResponse(ResponseSchema):
    code: str
    detail: str
    fields: dict[str, str] = {}


def drop_empty_filters(**lookups: object) -> dict[str, object]:
    """Return the `lookups` whose value is neither None nor an empty string."""
    return {lookup: value for lookup, value in lookups.items() if value not in (None, "")}


def get_or_404[ModelT: Model](queryset: QuerySet[ModelT], description: str) -> ModelT:
    if instance := queryset.first():
        return instance
    raise Http404(f"There is no {description}.")
