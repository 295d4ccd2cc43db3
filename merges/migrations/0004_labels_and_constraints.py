import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("databases", "0007_labels_and_constraints"),
        ("merges", "0003_standard_names"),
    ]

    operations = [
        migrations.AlterField(
            model_name="merge",
            name="drop_columns",
            field=models.CharField(
                blank=True, help_text="Columns to omit from the result, such as score,sseqid.", max_length=500
            ),
        ),
        migrations.AlterField(
            model_name="merge",
            name="name",
            field=models.CharField(blank=True, help_text="Optional: a name to search for.", max_length=100),
        ),
        migrations.AlterField(
            model_name="merge",
            name="results_directory",
            field=models.CharField(blank=True, max_length=1000),
        ),
        migrations.AlterField(
            model_name="merge",
            name="strict",
            field=models.BooleanField(
                default=False, help_text="Drop the subjects that the tie order does not list."
            ),
        ),
        migrations.AlterField(
            model_name="merge",
            name="version",
            field=models.ForeignKey(
                blank=True,
                help_text="Optional: the version that was searched. Informational only.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="merges",
                to="databases.version",
                verbose_name="database version",
            ),
        ),
    ]
