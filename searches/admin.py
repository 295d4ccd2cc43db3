import shlex
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase

from accounts.authentication import Caller
from core.admin.base import (
    get_admin_url,
    require_permission,
)
from core.exceptions import DepotError
from core.formatting import format_count
from core.templatetags.depot import format_molecule_type
from databases.models import Database
from merges.result_admin import ResultAdmin
from searches import downloads, result_page, services
from searches.engine.citation import cite_search
from searches.engine.command import DATABASE_TYPES
from searches.forms import SearchForm, get_searchable_databases
from searches.models import Search
from searches.selectors import serialize_search

FIELD_GROUPS = {
    "query_fields": ("queries", "query_file"),
    "main_fields": ("database", "program", "taxids", "negative_taxids", "evalue", "max_target_seqs"),
    "advanced_fields": ("options", "outfmt", "version", "shards"),
}


class AdminSearchForm(SearchForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        database_field: Any = self.fields["database"]
        database_field.label_from_instance = _describe_database
        for field in self.fields.values():
            field.widget.attrs["class"] = "d-input"
        self.fields["queries"].widget.attrs |= {
            "rows": 7,
            "spellcheck": "false",
            "placeholder": ">my sequence\nACGT...",
        }
        self.fields["query_file"].widget.attrs["data-max-bytes"] = int(self.max_bytes)


def _describe_database(database: Database) -> str:
    assert database.live
    sequences = format_count(database.live.sequence_count, "sequence")
    return f"{database.name}: {format_molecule_type(database.live.dbtype).lower()}, {sequences}"


@admin.register(Search)
class SearchAdmin(ResultAdmin):
    list_display = [
        "render_name",
        "render_state",
        "program",
        "database_name",
        "query_count",
        "requested_by",
        "render_created_at",
    ]
    search_fields = ["name", "requested_by", "database_name"]
    search_help_text = "Name, requester or database"
    empty_message = "Searches that you submit here or through the API are listed on this page."
    operations = {"cancel": services.cancel_search, "retry": services.retry_search}
    deletion_warning = "The queries, the results and the provenance are deleted permanently."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Search]:
        searches = Search.objects.filter_visible(Caller.from_user(request.user))
        return searches.select_related("job").defer("query_index", "provenance")

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        require_permission(request, "searches.add_search")
        caller = Caller.from_user(request.user)
        with (
            AdminSearchForm(request.POST, request.FILES)
            if request.method == "POST"
            else AdminSearchForm() as form
        ):
            try:
                if form.is_valid():
                    return HttpResponseRedirect(
                        get_admin_url(services.submit_search(form, caller.name, caller.principal))
                    )
            except DepotError as error:
                form.add_error(None, str(error))
        groups = {name: [form[field] for field in fields] for name, fields in FIELD_GROUPS.items()}
        database_types = {
            database.name: database.live and database.live.dbtype for database in get_searchable_databases()
        }
        return self.render_page(
            request,
            "searches/add.html",
            "New search",
            form=form,
            types={"databases": database_types, "programs": DATABASE_TYPES},
            has_advanced_errors=any(field.errors for field in groups["advanced_fields"]),
            **groups,
        )

    def detail_view(self, request: HttpRequest, search: Search) -> HttpResponse:
        data = serialize_search(search)
        query_context, read_error = {}, ""
        try:
            if search.has_result and search.query_index:
                query_context = result_page.build_query_context(search, request.GET)
        except DepotError as error:
            read_error = str(error)
        return self.render_page(
            request,
            "searches/search.html",
            str(search),
            original=search,
            search=data,
            command=shlex.join(search.command),
            downloads=[
                download | {"label": downloads.get_format(download["outfmt"]).label}
                for download in data["downloads"]
            ],
            citation=search.provenance and cite_search(search.provenance),
            task_grid=result_page.build_task_grid(search),
            read_error=read_error,
            **query_context,
        )

    def create_download_response(self, request: HttpRequest, search: Search, name: str) -> HttpResponseBase:
        return downloads.create_download_response(search, name)

    def delete_result(self, search: Search) -> None:
        services.delete_search(search)
