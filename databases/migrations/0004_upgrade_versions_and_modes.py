from django.db import migrations
from django.db.migrations.state import StateApps


def upgrade_rows(apps: StateApps, schema_editor: object) -> None:
    versions = apps.get_model("databases", "Version").objects
    versions.filter(release="adopted").update(unverified=True)
    # The next job writes each version's alias, corruption marker and manifest.
    versions.filter(state__in=("waiting", "live", "retired")).update(unsettled=True)
    for store in apps.get_model("databases", "Store").objects.all():
        # Whoever may read a directory must also be able to enter it.
        directory_mode, file_mode = int(store.folder_mode, 8), int(store.file_mode, 8)
        usable_modes = directory_mode | (directory_mode & 0o444) >> 2 | 0o700, file_mode | 0o400
        if usable_modes != (directory_mode, file_mode):
            store.folder_mode, store.file_mode = (f"{mode:04o}" for mode in usable_modes)
            store.save(update_fields=["folder_mode", "file_mode"])


class Migration(migrations.Migration):
    dependencies = [("databases", "0003_withdrawal_and_approval")]
    operations = [migrations.RunPython(upgrade_rows, migrations.RunPython.noop)]
