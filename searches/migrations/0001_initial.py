import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import merges.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("databases", "0007_labels_and_constraints"),
        ("jobs", "0004_labels_and_constraints"),
    ]

    operations = [
        migrations.CreateModel(
            name="Search",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=100)),
                ("requested_by", models.CharField(max_length=255)),
                ("owner", models.CharField(blank=True, db_index=True, max_length=40)),
                ("request_digest", models.CharField(max_length=64)),
                ("database_name", models.CharField(max_length=150, verbose_name="database")),
                ("version_label", models.CharField(max_length=150, verbose_name="version")),
                ("program", models.CharField(max_length=20)),
                ("options", models.JSONField(default=dict)),
                ("all_formats", models.BooleanField(default=True)),
                ("splitting", models.JSONField(blank=True, default=dict)),
                ("query_count", models.BigIntegerField(verbose_name="queries")),
                ("storage_key", models.CharField(default=merges.models.new_key, max_length=32)),
                ("results", models.JSONField(blank=True, default=list)),
                ("query_index", models.JSONField(blank=True, default=list)),
                ("provenance", models.JSONField(blank=True, default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(default=merges.models.next_expiry)),
                ("expired", models.BooleanField(default=False)),
                (
                    "job",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="search",
                        to="jobs.job",
                    ),
                ),
                (
                    "store",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="searches",
                        to="databases.store",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "searches",
                "ordering": ["-id"],
                "permissions": [("read_any_search", "Can see and manage every user's searches")],
                "default_permissions": ("add", "delete", "view"),
            },
        ),
        migrations.CreateModel(
            name="SearchTask",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stage", models.PositiveSmallIntegerField()),
                ("kind", models.CharField(max_length=10)),
                ("shard", models.PositiveIntegerField()),
                ("batch", models.PositiveIntegerField()),
                ("weight", models.BigIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("claimed_by", models.UUIDField(blank=True, null=True)),
                ("claim_count", models.PositiveIntegerField(default=0)),
                ("host", models.CharField(blank=True, max_length=255)),
                ("started_at", models.DateTimeField(blank=True, null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "search",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tasks",
                        to="searches.search",
                    ),
                ),
            ],
            options={
                "ordering": ["stage", "shard", "batch"],
                "default_permissions": (),
                "indexes": [models.Index(fields=["search", "state"], name="searches_se_search__a5fe5f_idx")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("search", "stage", "shard", "batch"), name="unique_search_task"
                    )
                ],
            },
        ),
    ]
