from collections.abc import Callable, Iterable
from typing import Any

from django.http import HttpRequest
from ninja import Field, Schema
from ninja.pagination import LimitOffsetPagination

MAX_LIMIT = 1000
PageSerializer = Callable[[HttpRequest, list[Any]], Iterable[Any]]


class OffsetPagination(LimitOffsetPagination):
    """`serialize` receives all rows of a page in one call, so that its query count is constant."""

    class Input(Schema):
        limit: int = Field(100, ge=1, le=MAX_LIMIT)
        offset: int = Field(0, ge=0, le=10**9)

    class Output(Schema):
        count: int
        next_offset: int | None
        items: list[Any]

    def __init__(self, serialize: PageSerializer = lambda request, rows: rows) -> None:
        super().__init__(max_limit=MAX_LIMIT)
        self._serialize = serialize

    def paginate_queryset(self, queryset: Any, pagination: Any, request: HttpRequest, **params: Any) -> Any:
        page = super().paginate_queryset(queryset, pagination, request, **params)
        end_offset = pagination.offset + pagination.limit
        items = self._serialize(request, list(page["items"]))
        return page | {"items": items, "next_offset": end_offset if end_offset < page["count"] else None}
