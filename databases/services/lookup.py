"""Finds rows by name, and raises a descriptive error for an unknown name."""

from django.db import models

from core.exceptions import DepotError
from core.names import suggest_names
from databases.models import CatalogEntry, Database, Source, Store
lazy from databases.sources.catalog import build_not_in_catalog_error


def find_database(name: str, include_removed: bool = False) -> Database:
    databases = (Database.objects.all() if include_removed else Database.objects.tracked()).select_related(
        "store", "source", "live"
    )
    if database := databases.filter(name=name).first():
        return database
    hint = (
        suggest_names(name, list(databases.values_list("name", flat=True)))
        or "Run `blastdepot status` to list the tracked databases."
    )
    raise DepotError(f"{name[:160]} is not tracked. {hint}")


def find_source(name: str | None = None) -> Source:
    return find_by_name(Source, name)


def find_store(name: str | None = None) -> Store:
    return find_by_name(Store, name)


def find_by_name[Model: (Source, Store)](model: type[Model], name: str | None) -> Model:
    rows, model_name = model.objects.all(), model._meta.verbose_name
    if row := (rows.filter(name=name) if name else rows.filter(is_default=True)).first():
        return row
    available_names = ", ".join(rows.values_list("name", flat=True)) or "none"
    message = (
        f"There is no {model_name} named {name[:160]}"
        if name
        else f"No default {model_name} is set, so specify one"
    )
    raise DepotError(f"{message}. Available {model_name}s: {available_names}.")


def get_catalog(source: Source) -> models.QuerySet[CatalogEntry]:
    """Return the catalog entries from the last probe of `source`."""
    return CatalogEntry.objects.filter(snapshot_id=source.snapshot_id or 0).defer("manifest_entry")


def find_catalog_entry(source: Source, name: str) -> CatalogEntry:
    if entry := get_catalog(source).filter(name=name).first():
        return entry
    raise build_not_in_catalog_error(name, list(get_catalog(source).values_list("name", flat=True)))
