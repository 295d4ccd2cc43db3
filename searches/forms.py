"""The form that validates a search request from the admin, the API, the command line or the demo."""

import shlex
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from django import forms
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from core.formatting import format_single_line, format_size
from core.validators import convert_to_validation_error
from databases.models import Database
from databases.services.manifest import describe_version
from databases.storage.stored_version import StoredVersion
from searches.allowed_options import MAX_SUBJECTS, PROGRAMS, require_allowed_options
from searches.engine.command import BlastCommand
from searches.engine.exceptions import SearchError
from searches.engine.planning import MAX_SHARDS, copy_input_file, require_shardable
from searches.engine.queries import QueryFile, read_text
from searches.engine.validation import validate_search
from searches.models import QUERY_FILE_NAME
from searches.taxa import resolve_taxa

ID_LIST_FIELDS = ("taxidlist", "negative_taxidlist", "seqidlist", "negative_seqidlist")
SPLITTING_FIELDS = {
    "shards": "shard_count",
    "batch_size": "batch_letters",
    "jobs": "job_count",
    "memory": "memory_bytes",
}
MAX_PASTED_CHARACTERS = 2_000_000
# Every format of a larger search would take gigabytes.
MAX_QUERIES_WITH_ALL_FORMATS = 1_000
PROGRAM_DESCRIPTIONS = (
    "nucleotide queries, nucleotide database",
    "protein queries, protein database",
    "translated nucleotide queries, protein database",
    "protein queries, translated nucleotide database",
    "translated queries, translated nucleotide database",
)


def get_searchable_databases() -> QuerySet[Database]:
    return Database.objects.tracked().exclude(live=None).select_related("live", "store").order_by("name")


class SearchForm(forms.Form):
    """Use it as a context manager: a valid form holds copies of its files in a temporary directory."""

    queries = forms.CharField(
        required=False,
        max_length=MAX_PASTED_CHARACTERS,
        widget=forms.Textarea,
        help_text="FASTA, or one bare sequence.",
    )
    query_file = forms.FileField(label="Or a file", required=False)
    database = forms.ModelChoiceField(
        get_searchable_databases(),
        to_field_name="name",
        empty_label=None,
        error_messages={"invalid_choice": "There is no installed database of this name."},
    )
    program = forms.ChoiceField(
        choices=[(name, f"{name}: {text}") for name, text in zip(PROGRAMS, PROGRAM_DESCRIPTIONS, strict=True)]
    )
    taxids = forms.CharField(
        label="Only these taxa",
        required=False,
        max_length=60_000,
        help_text="Taxids or scientific names, separated by commas. Before BLAST+ 2.15, "
        "a taxon does not include its descendants.",
    )
    negative_taxids = forms.CharField(label="Or exclude these taxa", required=False, max_length=60_000)
    evalue = forms.FloatField(
        label="Maximum e-value",
        required=False,
        min_value=0,
        max_value=1e9,
        help_text="Empty means 10.",
        widget=forms.TextInput,
    )
    max_target_seqs = forms.IntegerField(
        label="Subjects per query",
        required=False,
        min_value=1,
        max_value=MAX_SUBJECTS,
        help_text="Empty means 500.",
    )
    name = forms.CharField(
        required=False, max_length=100, help_text="Optional: a name to find the search by."
    )
    options = forms.CharField(
        label="Other BLAST options",
        required=False,
        max_length=100_000,
        help_text="As on the command line, such as -task blastn -perc_identity 90. They cannot name a file.",
    )
    outfmt = forms.CharField(
        required=False,
        max_length=1000,
        help_text="The format of the main download, such as 6 std staxids. Empty means 6.",
    )
    version = forms.CharField(
        required=False, max_length=150, help_text="A version's label. Empty means the live version."
    )
    all_formats = forms.NullBooleanField(required=False)
    shards = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_SHARDS,
        help_text="By default, a database is sharded only if it exceeds a worker's memory.",
    )
    batch_size = forms.IntegerField(required=False, min_value=1, max_value=10**15)
    jobs = forms.IntegerField(required=False, min_value=1, max_value=1000)
    memory = forms.IntegerField(required=False, min_value=1, max_value=10**18)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields |= {name: forms.FileField(required=False) for name in ID_LIST_FIELDS}
        self.max_bytes = settings.SEARCH_QUERY_MB * 1e6
        self.fields["query_file"].help_text = (
            f"FASTA, plain or compressed, up to {format_size(self.max_bytes)} uncompressed. "
            "A search of more than "
            f"{MAX_QUERIES_WITH_ALL_FORMATS:,} queries gives only the main download."
        )
        # The stored names and the local copies of the queries and the id list.
        self.input_paths: dict[str, Path] = {}

    def __enter__(self) -> SearchForm:
        self._directory = tempfile.TemporaryDirectory(prefix="search-upload-", dir=settings.SCRATCH)
        return self

    def __exit__(self, *_: object) -> None:
        self._directory.cleanup()

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if self.errors:
            return values
        if bool(values["queries"]) == bool(values["query_file"]):
            raise ValidationError({"queries": "Paste the queries or choose a file, but not both."})
        with convert_to_validation_error("version"):
            version = values["database"].get_version(values["version"])
            version.require_searchable()
        self.stored_version = describe_version(version)
        self.command = self._build_command(values, self.stored_version)
        with convert_to_validation_error("program"):
            # The workers check the taxonomy files, because the need depends on their BLAST+.
            validate_search(self.command.without_filter(), self.stored_version, None)
        if (values["shards"] or 1) > 1:
            with convert_to_validation_error("shards"):
                require_shardable(self.command, [self.command.outfmt], self.stored_version, values["shards"])
        upload = values["query_file"]
        with convert_to_validation_error("query_file" if upload else "queries"):
            chunks = upload.chunks() if upload else [values["queries"].encode(errors="replace") + b"\n"]
            path = self._save_upload(QUERY_FILE_NAME, upload.name if upload else "The text", chunks)
            self.scanned_queries = QueryFile.from_path(path, self.max_bytes)
            self.input_paths[QUERY_FILE_NAME] = path
        # With -parse_deflines, an archive lacks the queries that the other formats need.
        values["all_formats"] = (
            values["all_formats"] is not False
            and self.scanned_queries.query_count <= MAX_QUERIES_WITH_ALL_FORMATS
            and "parse_deflines" not in self.command.options
        )
        return values

    def _build_command(self, values: dict[str, Any], version: StoredVersion) -> BlastCommand:
        with convert_to_validation_error("options"):
            try:
                options = dict(
                    BlastCommand.from_words([values["program"], *shlex.split(values["options"])]).options
                )
            except ValueError as error:
                raise SearchError(f"Cannot parse the options: {str(error).lower()}.") from None
            require_allowed_options(options)
        for name in ("taxids", "negative_taxids", "evalue", "max_target_seqs", "outfmt"):
            with convert_to_validation_error(name):
                if values[name] not in (None, ""):
                    if name in options:
                        raise SearchError(f"-{name} is also among the other options.")
                    options[name] = (
                        resolve_taxa(values[name], version) if "taxids" in name else str(values[name])
                    )
                    require_allowed_options({name: options[name]})
        for name in filter(values.get, ID_LIST_FIELDS):
            with convert_to_validation_error(name):
                path = self._save_upload(name, values[name].name, values[name].chunks())
                for _ in read_text(path, self.max_bytes):
                    pass
                self.input_paths[name], options[name] = Path(self._directory.name, f"{name}.list"), name
                copy_input_file(name, path, self.input_paths[name])
        command = BlastCommand(values["program"], {"outfmt": "6"} | options)
        with convert_to_validation_error("negative_taxids" if values["negative_taxids"] else "options"):
            command.validate()
        return command

    def _save_upload(self, field_name: str, file_name: str, chunks: Iterable[bytes]) -> Path:
        """Keep the file's name, which error messages quote."""
        path = Path(
            self._directory.name,
            field_name,
            format_single_line(Path(file_name).name)[:60].strip(".") or "file",
        )
        path.parent.mkdir()
        with path.open("wb") as file:
            file.writelines(chunks)
        return path
