from typing import Any

from django import forms

from databases.models import Database, Store

POLICY_FIELDS = ["nightly", "in_use_policy", "keep_count"]
FASTA_FIELDS = ["fasta", "fasta_dbtype", "fasta_title", "parse_seqids", "taxid_map", "max_file_size"]


class SettingsForm(forms.ModelForm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "fasta" in self.fields:
            self.fields["fasta"].required = True
            self.fields[
                "fasta"
            ].help_text = "An absolute path on the server, or an HTTP(S) URL. May be compressed."
        if "source" in self.fields:
            self.fields["source"].help_text = "Without a source, the database is never updated."

    def get_tracking_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `tracking.save_tracking` for the changed fields."""
        if self.instance.pk is None:
            return dict(self.cleaned_data)
        changes = {name: self.cleaned_data[name] for name in self.changed_data}
        # An empty `fasta` makes `save_tracking` apply `source` even if it is None.
        return changes | {"name": self.instance.name} | ({"fasta": ""} if "source" in changes else {})


class FastaForm(SettingsForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.setdefault("store", Store.objects.filter(is_default=True).first())

    def validate_unique(self) -> None:
        """Check only tracked databases, because the name of a removed database can be reused."""
        if Database.objects.tracked().filter(name=self.cleaned_data.get("name", "")).exists():
            self.add_error("name", "A database with this name is already tracked.")
