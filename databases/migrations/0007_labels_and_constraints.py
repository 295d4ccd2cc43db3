import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import databases.models.validators


class Migration(migrations.Migration):
    dependencies = [
        ("databases", "0006_standard_json_keys"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="catalogentry",
            options={"ordering": ["name"], "verbose_name": "catalog entry", "verbose_name_plural": "catalog"},
        ),
        migrations.AlterModelOptions(
            name="database",
            options={
                "ordering": ["name"],
                "permissions": [
                    ("check_database", "Can check for updates"),
                    ("sync_database", "Can sync a database"),
                    ("reprepare_database", "Can re-prepare a database"),
                    ("backfill_database", "Can backfill taxonomy"),
                    ("retry_database", "Can retry failed files"),
                    ("verify_database", "Can verify a database"),
                    ("install_database", "Can install an update now"),
                    ("rollback_database", "Can roll a database back"),
                    ("pin_database", "Can pin and unpin versions"),
                    ("prune_database", "Can prune old versions"),
                    ("remove_database", "Can remove a database"),
                    ("shards_database", "Can create shards"),
                ],
            },
        ),
        migrations.AlterModelOptions(
            name="nightlyrunresult",
            options={"ordering": ["id"]},
        ),
        migrations.AlterModelOptions(
            name="source",
            options={
                "ordering": ["name"],
                "permissions": [("refresh_source", "Can refresh a source's catalog")],
            },
        ),
        migrations.RemoveConstraint(
            model_name="alert",
            name="one_open_alert",
        ),
        migrations.RemoveConstraint(
            model_name="catalogentry",
            name="one_entry_a_name",
        ),
        migrations.RemoveConstraint(
            model_name="snapshot",
            name="one_snapshot_a_name",
        ),
        migrations.RemoveConstraint(
            model_name="stagedfile",
            name="one_row_a_file",
        ),
        migrations.RemoveConstraint(
            model_name="taxonomyset",
            name="one_taxonomy_a_name",
        ),
        migrations.RemoveConstraint(
            model_name="version",
            name="one_version_a_label",
        ),
        migrations.RemoveConstraint(
            model_name="version",
            name="one_live_version",
        ),
        migrations.AlterField(
            model_name="alert",
            name="locked_until",
            field=models.DateTimeField(
                default=django.utils.timezone.now, verbose_name="delivery locked until"
            ),
        ),
        migrations.AlterField(
            model_name="catalogentry",
            name="letter_count",
            field=models.BigIntegerField(default=0, verbose_name="letters"),
        ),
        migrations.AlterField(
            model_name="catalogentry",
            name="sequence_count",
            field=models.BigIntegerField(default=0, verbose_name="sequences"),
        ),
        migrations.AlterField(
            model_name="catalogentry",
            name="upstream_date",
            field=models.CharField(blank=True, max_length=10, verbose_name="release date"),
        ),
        migrations.AlterField(
            model_name="catalogentry",
            name="volume_count",
            field=models.BigIntegerField(default=0, verbose_name="volumes"),
        ),
        migrations.AlterField(
            model_name="database",
            name="fasta_dbtype",
            field=models.CharField(
                blank=True,
                choices=[("nucl", "Nucleotide"), ("prot", "Protein")],
                help_text="If empty, it is detected from the sequences.",
                max_length=4,
                verbose_name="type",
            ),
        ),
        migrations.AlterField(
            model_name="database",
            name="in_use_policy",
            field=models.CharField(
                choices=[
                    ("defer", "Wait until the live version has no readers"),
                    ("switch", "Switch immediately; readers keep the old version"),
                ],
                default="defer",
                max_length=10,
                verbose_name="when in use",
            ),
        ),
        migrations.AlterField(
            model_name="database",
            name="keep_count",
            field=models.PositiveIntegerField(
                default=2,
                help_text="Includes the live version.",
                validators=[django.core.validators.MinValueValidator(1)],
                verbose_name="versions to keep",
            ),
        ),
        migrations.AlterField(
            model_name="database",
            name="max_file_size",
            field=models.CharField(
                blank=True,
                max_length=20,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A\\d+([KMG]i?)?B?\\Z", "Enter a size such as 500MB."
                    )
                ],
                verbose_name="maximum volume size",
            ),
        ),
        migrations.AlterField(
            model_name="nightlyrunresult",
            name="database",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="nightly_results",
                to="databases.database",
            ),
        ),
        migrations.AlterField(
            model_name="nightlyrunresult",
            name="nightly_run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="results", to="databases.nightlyrun"
            ),
        ),
        migrations.AlterField(
            model_name="source",
            name="failure_count",
            field=models.PositiveIntegerField(default=0, verbose_name="consecutive failures"),
        ),
        migrations.AlterField(
            model_name="source",
            name="is_default",
            field=models.BooleanField(
                default=False, help_text="Used when no source is specified.", verbose_name="default"
            ),
        ),
        migrations.AlterField(
            model_name="source",
            name="max_connections",
            field=models.PositiveIntegerField(
                default=8,
                help_text="The limit on concurrent connections, across all workers.",
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(64),
                ],
                verbose_name="maximum connections",
            ),
        ),
        migrations.AlterField(
            model_name="source",
            name="url",
            field=models.CharField(
                help_text="The directory that contains latest-dir (buckets) or the manifest (archives).",
                max_length=1000,
                validators=[databases.models.validators.validate_folder_url],
                verbose_name="URL",
            ),
        ),
        migrations.AlterField(
            model_name="stagedfile",
            name="attempt_count",
            field=models.PositiveIntegerField(default=0, verbose_name="attempts"),
        ),
        migrations.AlterField(
            model_name="stagedfile",
            name="checksum",
            field=models.CharField(blank=True, max_length=200, verbose_name="upstream checksum"),
        ),
        migrations.AlterField(
            model_name="stagedfile",
            name="reused",
            field=models.BooleanField(
                default=False, help_text="Reused from an earlier version instead of downloaded."
            ),
        ),
        migrations.AlterField(
            model_name="stagedfile",
            name="status",
            field=models.CharField(
                choices=[
                    ("pending", "Pending"),
                    ("running", "Running"),
                    ("done", "Done"),
                    ("failed", "Failed"),
                    ("damaged", "Corrupt"),
                ],
                default="pending",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="store",
            name="directory_mode",
            field=models.CharField(
                default="0755",
                max_length=4,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[0-7]{3,4}\\Z", "Enter an octal mode, such as 0644."
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="store",
            name="file_mode",
            field=models.CharField(
                default="0644",
                max_length=4,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[0-7]{3,4}\\Z", "Enter an octal mode, such as 0644."
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="store",
            name="flat_copy_enabled",
            field=models.BooleanField(
                default=True,
                help_text="Keep a copy of the live version under the <db>/ prefix, for ElasticBLAST.",
                verbose_name="keep flat copies",
            ),
        ),
        migrations.AlterField(
            model_name="store",
            name="is_default",
            field=models.BooleanField(
                default=False, help_text="Used when no store is specified.", verbose_name="default"
            ),
        ),
        migrations.AlterField(
            model_name="store",
            name="secret_variable",
            field=models.CharField(
                default="AZURE_STORAGE_CONNECTION_STRING",
                help_text="The environment variable that contains the connection string or, with an account URL, a SAS.",
                max_length=100,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[A-Z_][A-Z0-9_]*\\Z", "Enter the name of the environment variable, not its value."
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="store",
            name="server_side_copy",
            field=models.BooleanField(
                default=False,
                help_text="Azure copies files directly from the source bucket. No SHA-256 is recorded for them.",
            ),
        ),
        migrations.AlterField(
            model_name="store",
            name="window_start",
            field=models.TimeField(
                blank=True,
                help_text="The start of the daily maintenance window, in which flat copies are replaced.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="taxonomyset",
            name="confirmed_at",
            field=models.DateTimeField(
                default=django.utils.timezone.now, verbose_name="last matched upstream at"
            ),
        ),
        migrations.AlterField(
            model_name="version",
            name="allow_corrupt",
            field=models.BooleanField(
                default=False, help_text="A user chose to serve the version although it is corrupt."
            ),
        ),
        migrations.AlterField(
            model_name="version",
            name="hold_reason",
            field=models.TextField(
                blank=True, help_text="Why the version requires approval before it is published."
            ),
        ),
        migrations.AlterField(
            model_name="version",
            name="letter_count",
            field=models.BigIntegerField(default=0, verbose_name="letters"),
        ),
        migrations.AlterField(
            model_name="version",
            name="rejected",
            field=models.BooleanField(
                default=False, help_text="Rolled back or rejected. No sync reinstalls it."
            ),
        ),
        migrations.AlterField(
            model_name="version",
            name="sequence_count",
            field=models.BigIntegerField(default=0, verbose_name="sequences"),
        ),
        migrations.AlterField(
            model_name="version",
            name="upstream_date",
            field=models.CharField(blank=True, max_length=10, verbose_name="release date"),
        ),
        migrations.AlterField(
            model_name="version",
            name="volume_count",
            field=models.BigIntegerField(default=0, verbose_name="volumes"),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                condition=models.Q(("cleared_at", None)), fields=("key",), name="unique_open_alert_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="catalogentry",
            constraint=models.UniqueConstraint(fields=("snapshot", "name"), name="unique_catalog_entry_name"),
        ),
        migrations.AddConstraint(
            model_name="snapshot",
            constraint=models.UniqueConstraint(fields=("source", "name"), name="unique_snapshot_name"),
        ),
        migrations.AddConstraint(
            model_name="stagedfile",
            constraint=models.UniqueConstraint(
                fields=("version", "name", "archive"), name="unique_version_file"
            ),
        ),
        migrations.AddConstraint(
            model_name="taxonomyset",
            constraint=models.UniqueConstraint(fields=("store", "name"), name="unique_taxonomy_set_name"),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(fields=("database", "label"), name="unique_version_label"),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "live")), fields=("database",), name="unique_live_version"
            ),
        ),
    ]
