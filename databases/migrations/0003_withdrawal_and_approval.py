import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("databases", "0002_built_in"),
    ]

    operations = [
        migrations.AddField(
            model_name="database",
            name="pointer_pending",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="database",
            name="withdrawn",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="databases.version",
            ),
        ),
        migrations.AddField(
            model_name="lease",
            name="secret_digest",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="version",
            name="allow_corrupt",
            field=models.BooleanField(default=False, help_text="Staff chose to serve it despite `damage`."),
        ),
        migrations.AddField(
            model_name="version",
            name="corrupt_since",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="version",
            name="hold_reason",
            field=models.TextField(blank=True, help_text="Why it needs approval before it goes live."),
        ),
        migrations.AddField(
            model_name="version",
            name="unverified",
            field=models.BooleanField(
                default=False, help_text="Adopted, and not compared with upstream yet."
            ),
        ),
    ]
