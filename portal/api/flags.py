from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.http import Http404, HttpRequest
from ninja import Router
from ninja.pagination import paginate
from pydantic import Field

from accounts.authentication import get_caller, require_permissions
from core import flags
from core.api.pagination import OffsetPagination
from core.api.schemas import RequestSchema, ResponseSchema

router = Router(tags=["flags"], auth=require_permissions("constance.view_config"))


class FlagResponse(ResponseSchema):
    name: str
    title: str
    description: str
    value: bool
    default: bool = Field(description="The value that the environment sets.")
    overridden: bool
    changed_by: str | None
    changed_at: datetime | None


class SetFlagRequest(RequestSchema):
    value: bool | None = Field(description="null removes the override, so that the default applies.")


@router.get("", response=list[FlagResponse])
@paginate(OffsetPagination)
def list_flags(request: HttpRequest) -> Iterable[Any]:
    return flags.list_flags()


@router.get("/{name}", response=FlagResponse)
def get_flag(request: HttpRequest, name: str) -> dict[str, Any]:
    for flag in flags.list_flags():
        if flag["name"] == name:
            return flag
    raise Http404(f"There is no flag named {name[:100]}. The flags are: {', '.join(flags.TITLES)}.")


@router.put("/{name}", response=FlagResponse, auth=require_permissions("constance.change_config"))
def set_flag(request: HttpRequest, name: str, body: SetFlagRequest) -> dict[str, Any]:
    """Set a flag. The change takes effect in all workers without a restart."""
    get_flag(request, name)
    flags.set_flag(name, body.value, get_caller(request).name)
    return get_flag(request, name)
