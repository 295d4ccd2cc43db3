from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("merges", "0001_initial"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="merge",
            options={
                "default_permissions": ("add", "delete", "view"),
                "ordering": ["-id"],
                "permissions": [("read_any_merge", "Can read the contents of every merge")],
            },
        ),
        migrations.AddField(
            model_name="merge",
            name="owner",
            field=models.CharField(blank=True, max_length=40),
        ),
    ]
