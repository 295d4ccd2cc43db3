import django.utils.timezone
from django.db import migrations, models

import core.validators


class Migration(migrations.Migration):
    dependencies = [("portal", "0003_move_token_to_accounts")]

    # The migration above has renamed the table.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Token",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "name",
                            models.CharField(max_length=150, validators=[core.validators.validate_name]),
                        ),
                        (
                            "scope",
                            models.CharField(
                                choices=[
                                    ("read", "Read"),
                                    ("lease", "Read and take leases"),
                                    ("operate", "Do all that an Operator may"),
                                ],
                                default="read",
                                max_length=10,
                            ),
                        ),
                        ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                        ("created_by", models.CharField(editable=False, max_length=255)),
                        (
                            "created_at",
                            models.DateTimeField(default=django.utils.timezone.now, editable=False),
                        ),
                        (
                            "used_at",
                            models.DateTimeField(editable=False, null=True, verbose_name="last used"),
                        ),
                        ("revoked_at", models.DateTimeField(editable=False, null=True)),
                    ],
                    options={
                        "verbose_name": "API token",
                        "ordering": ["name", "-id"],
                        "constraints": [
                            models.UniqueConstraint(
                                condition=models.Q(("revoked_at", None)),
                                fields=("name",),
                                name="one_token_a_name",
                            )
                        ],
                    },
                ),
            ]
        )
    ]
