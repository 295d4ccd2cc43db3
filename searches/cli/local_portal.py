"""The portal's operations for a command in the portal's own home. Django must have started."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from django.core.files import File
from django.utils.datastructures import MultiValueDict

from databases.jobs.publishing import PinJob
from databases.management.base import run_job_or_raise, submit_command_job
from databases.services.lookup import find_database
from jobs.foreground import get_command_user
from searches import services
from searches.downloads import iterate_result
from searches.engine.exceptions import SearchError
from searches.forms import SearchForm
from searches.models import Search
from searches.selectors import serialize_search


class LocalPortal:
    def submit_search(
        self, fields: Mapping[str, Any], paths: Mapping[str, Path], dispatch: bool = True
    ) -> dict[str, Any]:
        with ExitStack() as stack:
            files = {
                name: [File(stack.enter_context(path.open("rb")), path.name)] for name, path in paths.items()
            }
            form = stack.enter_context(SearchForm(fields, MultiValueDict(files)))
            if not form.is_valid():
                raise SearchError(
                    " ".join(f"{name}: {' '.join(map(str, errors))}" for name, errors in form.errors.items())
                )
            return serialize_search(
                services.submit_search(
                    form, get_command_user(), "", resume=bool(fields.get("resume")), dispatch=dispatch
                )
            )

    def get_search(self, search_id: int) -> dict[str, Any]:
        return serialize_search(_find_search(search_id))

    def cancel_search(self, search_id: int) -> None:
        services.cancel_search(_find_search(search_id), get_command_user())

    def delete_search(self, search_id: int) -> None:
        services.delete_search(_find_search(search_id))

    def iterate_result(self, search_id: int, name: str) -> Iterator[bytes]:
        return iterate_result(_find_search(search_id), name)

    def pin_version(self, name: str, label: str) -> None:
        run_job_or_raise(submit_command_job(PinJob(version=label), find_database(name)))


def _find_search(search_id: int) -> Search:
    if search := Search.objects.filter(pk=search_id).select_related("job").first():
        return search
    raise SearchError(f"Search {search_id} has been deleted.")
