"""Lookups that raise Http404 for an unknown name."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.http import Http404

from core.exceptions import DepotError
from databases.models import Database, Version
from databases.services.lookup import find_database

LIVE_ALIAS = "live"


@contextmanager
def convert_to_404() -> Iterator[None]:
    try:
        yield
    except DepotError as error:
        raise Http404(str(error)) from error


def get_database_or_404(name: str) -> Database:
    with convert_to_404():
        return find_database(name)


def get_version_or_404(database: Database, label: str) -> Version:
    with convert_to_404():
        return database.get_version("" if label == LIVE_ALIAS else label)
