from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_token"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="token",
            name="one_token_a_name",
        ),
        migrations.AlterField(
            model_name="token",
            name="scope",
            field=models.CharField(
                choices=[
                    ("read", "Read"),
                    ("lease", "Read and acquire leases"),
                    ("operate", "All Operator permissions"),
                ],
                default="read",
                max_length=10,
            ),
        ),
        migrations.AddConstraint(
            model_name="token",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked_at", None)), fields=("name",), name="unique_valid_token_name"
            ),
        ),
    ]
