from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0003_standard_names"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="job",
            name="one_job_runs",
        ),
        migrations.RemoveConstraint(
            model_name="job",
            name="one_job_for_one_request",
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "running")),
                fields=("resource",),
                name="unique_running_job_resource",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("cancel_requested", False), ("state__in", ["queued", "running"])),
                fields=("kind", "resource", "params_digest"),
                name="unique_active_job_request",
            ),
        ),
    ]
