from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ServiceHeartbeat",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("service", models.CharField(max_length=40)),
                ("host", models.CharField(max_length=255)),
                ("process", models.CharField(max_length=40)),
                ("seen_at", models.DateTimeField(blank=True, null=True)),
            ],
        ),
        migrations.DeleteModel(
            name="Pulse",
        ),
        migrations.AddConstraint(
            model_name="serviceheartbeat",
            constraint=models.UniqueConstraint(
                fields=("service", "host", "process"), name="one_heartbeat_per_process"
            ),
        ),
    ]
