from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_labels_and_constraints"),
    ]

    operations = [
        migrations.AlterField(
            model_name="token",
            name="scope",
            field=models.CharField(
                choices=[
                    ("read", "Read"),
                    ("lease", "Read and acquire leases"),
                    ("search", "Run searches, and read its own"),
                    ("operate", "All Operator permissions"),
                ],
                default="read",
                max_length=10,
            ),
        ),
    ]
