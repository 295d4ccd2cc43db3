"""Request bodies that are either JSON or a multipart form with files."""

from collections.abc import Collection
from typing import Any

import pydantic
from django.core.exceptions import ValidationError
from django.http import HttpRequest


def describe_upload_body(
    schema: type[pydantic.BaseModel],
    title: str,
    file_fields: Collection[str],
    repeated_fields: Collection[str] = (),
) -> dict[str, Any]:
    """Return a route's `openapi_extra`."""
    json_schema, file_schema = schema.model_json_schema(), {"type": "string", "format": "binary"}
    file_properties = {
        name: {"type": "array", "items": file_schema} if name in repeated_fields else file_schema
        for name in file_fields
    }
    multipart_schema = json_schema | {
        "title": title,
        "properties": file_properties | json_schema["properties"],
    }
    content = {
        "application/json": {"schema": json_schema},
        "multipart/form-data": {"schema": multipart_schema},
    }
    return {"requestBody": {"required": True, "content": content}}


def parse_upload_body[Schema: pydantic.BaseModel](
    request: HttpRequest, schema: type[Schema], file_fields: Collection[str]
) -> Schema:
    if unknown_fields := request.FILES.keys() - set(file_fields):
        message = f"Files must be sent in one of these fields: {', '.join(file_fields)}."
        raise ValidationError(dict.fromkeys(unknown_fields, message))
    try:
        if request.content_type == "application/json":
            return schema.model_validate_json(request.body)
        return schema.model_validate({name: value for name, value in request.POST.items() if value})
    except pydantic.ValidationError as error:
        field_errors = {
            ".".join(map(str, detail["loc"])) or "body": detail["msg"] for detail in error.errors()
        }
        raise ValidationError(field_errors) from None
