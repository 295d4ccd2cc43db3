import os
from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from django.core.management import CommandError

from core.cli import parse_positive_integer
from core.exceptions import DepotError
from core.formatting import format_size
from core.management.base import DepotCommand
from databases.management.base import add_database_arguments, read_catalog
from databases.models import Database, Source
from databases.services.lookup import find_catalog_entry, find_source, find_store
from databases.services.tracking import detach_source, estimate_peak_space, track_database
lazy from databases.sources.fasta import probe_input
lazy from databases.sources.http import HttpClient

POLICY_FIELDS = ("nightly", "in_use_policy", "keep_count")
FASTA_FIELDS = ("fasta", "fasta_dbtype", "fasta_title", "parse_seqids", "taxid_map", "max_file_size")


def parse_location(text: str) -> str:
    if not text or "://" in text:
        return text
    return os.path.abspath(text)  # noqa: PTH100 (a symlink may be repointed to the next release)


class Command(DepotCommand):
    help = "Track databases from a source or a FASTA file, or change their settings. `sync` installs them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_database_arguments(parser)
        source_group = parser.add_mutually_exclusive_group()
        source_group.add_argument(
            "--source", metavar="NAME", help="(default: the default source); with --fasta, for taxonomy"
        )
        source_group.add_argument(
            "--no-source", action="store_true", help="stop updating from the source; keep the versions"
        )
        parser.add_argument("--store", metavar="NAME", help="(default: the default store)")
        parser.add_argument(
            "--nightly", action=BooleanOptionalAction, help="include it in the nightly run (default: on)"
        )
        parser.add_argument(
            "--when-in-use",
            dest="in_use_policy",
            choices=Database.InUsePolicy.values,
            help="defer an update until the readers finish, or publish it immediately (default: defer)",
        )
        parser.add_argument(
            "--keep",
            dest="keep_count",
            type=parse_positive_integer,
            metavar="N",
            help="the number of versions to keep, including the live version (default: 2)",
        )
        fasta_group = parser.add_argument_group("from FASTA")
        fasta_group.add_argument(
            "--fasta", type=parse_location, metavar="URL_OR_PATH", help="plain, gz, bz2 or xz"
        )
        fasta_group.add_argument(
            "--dbtype",
            dest="fasta_dbtype",
            choices=("nucl", "prot"),
            help="(default: detected from the sequences)",
        )
        fasta_group.add_argument("--title", dest="fasta_title", metavar="TEXT", help="(default: the name)")
        fasta_group.add_argument(
            "--parse-seqids",
            action=BooleanOptionalAction,
            help="index the sequence ids for lookup (default: off)",
        )
        fasta_group.add_argument(
            "--taxid-map",
            type=parse_location,
            metavar="URL_OR_PATH",
            help="a file with a sequence id and a taxid on each line; '' removes it",
        )
        fasta_group.add_argument(
            "--max-file-size",
            metavar="SIZE",
            help="the maximum volume size, such as 500MB; a shard consists of complete volumes",
        )

    def handle(self, **options: Any) -> None:
        if options["fasta"] == "":
            raise CommandError("--fasta needs a path or a URL.", returncode=2)
        if options["fasta"] and len(options["names"]) > 1:
            raise CommandError("--fasta builds one database, so give exactly one name.", returncode=2)
        self._refreshed_sources: dict[str, Source] = {}
        for name in dict.fromkeys(options["names"]):
            try:
                self._add_database(name, options)
            except DepotError as error:
                self.report_error(error)

    def _add_database(self, name: str, options: dict[str, Any]) -> None:
        fields = {
            field: options[field] for field in (*POLICY_FIELDS, *FASTA_FIELDS) if options[field] is not None
        }
        existing_database = Database.objects.tracked().filter(name=name).first()
        store = find_store(options["store"]) if options["store"] else None
        if options["no_source"] and (existing_database or not options["fasta"]):
            existing_database = detach_source(name)
            self.stdout.write(f"{name}: detached from its source.")
        source = (
            find_source(options["source"])
            if options["source"] or not (existing_database or options["fasta"])
            else None
        )
        is_fasta_build = bool(
            options["fasta"] or (existing_database and existing_database.fasta and not source)
        )
        if not is_fasta_build and fields.keys() & set(FASTA_FIELDS):
            raise CommandError("Options for a FASTA build need --fasta.", returncode=2)
        size = 0
        if is_fasta_build:
            _check_local_files(fields)
        elif source:
            source = self._refreshed_sources[source.name] = self._refreshed_sources.get(
                source.name
            ) or read_catalog(source)
            size = find_catalog_entry(source, name).size
        database = track_database(name, source, store, **fields)
        self.stdout.write(
            f"{name}: tracked in the store {database.store}.{_describe_required_space(database, size)}"
        )


def _check_local_files(fields: dict[str, Any]) -> None:
    for path_or_url in filter(None, map(fields.get, ("fasta", "taxid_map"))):
        if "://" not in path_or_url:
            probe_input(path_or_url, HttpClient())


def _describe_required_space(database: Database, size: int) -> str:
    if not size:
        return ""
    space = database.storage.get_space()
    peak_size = estimate_peak_space(size, database.store, database.keep_count)
    free_suffix = f"; {format_size(space.free)} is free" if space else ""
    return (
        f" A version takes about {format_size(size)}, "
        f"and peak usage is {format_size(peak_size)}{free_suffix}."
    )
