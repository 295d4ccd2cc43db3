"""The form that validates a merge request from the admin, the API or the demo."""

from typing import Any

from django import forms
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.files import File

from core.validators import convert_to_validation_error
from databases.models import Version
from merges.engine.inputs import InputFile
from merges.engine.outfmt import parse_outfmt
from merges.models import Merge
from merges.options import OPTION_FIELDS, build_engine_options, require_allowed_outfmt
from merges.roots import resolve_results_location


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.FileField):
    widget = FilesInput

    def clean(self, data: Any, initial: Any = None) -> list[File[bytes]]:
        clean_file = super().clean
        return [clean_file(file) for file in data or ()]


class VersionField(forms.ModelChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, version: Version) -> str:
        return f"{version.database.name} {version} ({version.state})"


class MergeForm(forms.ModelForm):  # type: ignore[type-arg]
    # An empty table is a shard without hits.
    files = FilesField(label="Result files", required=False, allow_empty_file=True)  # type: ignore[assignment]
    tie_order = forms.FileField(
        required=False, help_text="Accessions, one on each line: subjects that rank equal follow this order."
    )
    query = forms.FileField(
        label="Queries",
        required=False,
        help_text="The query FASTA file. It gives the query order, which format 6 may not determine.",
    )

    class Meta:
        model = Merge
        fields = ["name", "results_directory", "version", *OPTION_FIELDS]
        field_classes = {"version": VersionField}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["rank_by"].required = self.fields["ties"].required = False
        published_versions = Version.objects.exclude(live_at=None).select_related("database")
        self.fields["version"].queryset = published_versions.order_by("database__name", "-id")  # type: ignore[attr-defined]
        self.fields["files"].help_text = (
            f"One for each shard, plain or gzip: up to {settings.DATA_UPLOAD_MAX_NUMBER_FILES} files "
            f"and {settings.MERGE_UPLOAD_MB:,} MB together. Their names give their order."
        )
        self.fields["results_directory"].help_text = (
            "Or a directory that contains shard_NN.out or shard_NN/batch_NNN-*.out.gz, "
            f"under: {', '.join(settings.MERGE_ROOTS)}"
        )

    def clean_results_directory(self) -> str:
        if directory := self.cleaned_data["results_directory"]:
            with convert_to_validation_error(None):
                resolve_results_location(directory)
        return str(directory)

    def clean_outfmt(self) -> str:
        if outfmt_spec := self.cleaned_data["outfmt"]:
            with convert_to_validation_error(None):
                outfmt = parse_outfmt(outfmt_spec)
                outfmt.require_rank_columns()
                require_allowed_outfmt(outfmt)
        return str(outfmt_spec)

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if self.errors:
            return values
        if bool(values["files"]) == bool(values["results_directory"]):
            raise ValidationError({"files": "Give either result files or a results directory."})
        if values["strict"] and not values["tie_order"]:
            raise ValidationError({"strict": "This keeps only the listed subjects, so it needs a tie order."})
        tie_order = values["tie_order"] and InputFile("tie order", 0, values["tie_order"].open)
        with convert_to_validation_error("blast_options"):
            require_allowed_outfmt(build_engine_options(values, tie_order, None).declared_outfmt)
        return values

    @property
    def uploaded_files(self) -> list[tuple[str, File[bytes]]]:
        """Pairs of role and file. The role is the name of the file's field."""
        values = self.cleaned_data
        auxiliary_files = [(role, values[role]) for role in ("tie_order", "query") if values[role]]
        return [*(("files", file) for file in values["files"]), *auxiliary_files]
