import hashlib
import json
from typing import Any

from django.db import migrations
from django.db.migrations.state import StateApps

FLAT_COPY_KEYS = {
    "shows": "content_key",
    "begun": "initial_change_token",
    "why": "reason",
    "waits": "is_deferred",
    "tried": "attempted_at",
}


def rename_keys(values: dict[str, Any], new_keys: dict[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in values.items()}


def upgrade_rows(apps: StateApps, schema_editor: object) -> None:
    for database in apps.get_model("databases", "Database").objects.all():
        database.flat_copy_state = rename_keys(database.flat_copy_state, FLAT_COPY_KEYS)
        database.save(update_fields=["flat_copy_state"])
    for taxonomy in apps.get_model("databases", "TaxonomySet").objects.all():
        entries = taxonomy.files.items()
        taxonomy.files = {name: rename_keys(entry, {"stamps": "change_tokens"}) for name, entry in entries}
        taxonomy.save(update_fields=["files"])
    # A finished job is a record of its request, so it keeps its parameters.
    for job in apps.get_model("jobs", "Job").objects.filter(kind="adopt", state__in=("queued", "running")):
        job.params = rename_keys(job.params, {"folder": "directory"})
        job.params_digest = hashlib.sha256(json.dumps(job.params, sort_keys=True).encode()).hexdigest()
        job.save(update_fields=["params", "params_digest"])


class Migration(migrations.Migration):
    dependencies = [("databases", "0005_standard_names"), ("jobs", "0003_standard_names")]
    operations = [migrations.RunPython(upgrade_rows, migrations.RunPython.noop)]
