"""Updates the rows of other apps that refer to renamed models and tasks, or that record flag changes."""

from django.db import migrations
from django.db.migrations.state import StateApps

MODELS = {
    ("databases", "night"): ("nightlyrun", "nightly run"),
    ("databases", "nightentry"): ("nightlyrunresult", "nightly run result"),
    ("jobs", "turnstile"): ("semaphore", "semaphore"),
    ("jobs", "ticket"): ("semaphorerequest", "semaphore request"),
}
TASKS = {
    "databases.night": "databases.start_nightly_run",
    "databases.tick": "databases.run_periodic_check",
    "databases.alert": "databases.update_alerts",
    "jobs.sweep": "jobs.recover",
    "merges.expire": "merges.delete_expired",
    "portal.tidy": "portal.delete_old_records",
}
BEAT_ENTRIES = {
    "Resend lost jobs": "Requeue stale jobs",
    "Install waiting updates": "Run the periodic check",
    "Forget old jobs and messages": "Delete old jobs and messages",
}


def rename_permissions(apps: StateApps, schema_editor: object) -> None:
    """Django renames a model's content type, but not the permissions that users and groups were granted."""
    permissions = apps.get_model("auth", "Permission").objects
    for (app_label, old_model), (new_model, verbose_name) in MODELS.items():
        for action in ("add", "change", "delete", "view"):
            permissions.filter(content_type__app_label=app_label, codename=f"{action}_{old_model}").update(
                codename=f"{action}_{new_model}", name=f"Can {action} {verbose_name}"
            )


def rename_beat_entries(apps: StateApps, schema_editor: object) -> None:
    entries = apps.get_model("django_celery_beat", "PeriodicTask").objects
    for old_task, new_task in TASKS.items():
        entries.filter(task=old_task).update(task=new_task)
    for old_name, new_name in BEAT_ENTRIES.items():
        entries.filter(name=old_name).update(name=new_name)


def copy_flag_changes(apps: StateApps, schema_editor: object) -> None:
    """The jobs stay until they expire, because a client may hold their ids."""
    changes = apps.get_model("core", "FlagChange").objects
    for job in apps.get_model("jobs", "Job").objects.filter(kind="flag").order_by("pk"):
        changes.get_or_create(
            name=job.resource.removeprefix("flag:"),
            value=job.params["value"],
            description=job.message,
            changed_by=job.requested_by,
            changed_at=job.created_at,
        )


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0003_move_token_to_accounts"),
        ("core", "0001_flag_change"),
        ("databases", "0005_standard_names"),
        ("jobs", "0003_standard_names"),
        ("django_celery_beat", "0019_alter_periodictasks_options"),
    ]
    operations = [
        migrations.RunPython(function, migrations.RunPython.noop)
        for function in (rename_permissions, rename_beat_entries, copy_flag_changes)
    ]
