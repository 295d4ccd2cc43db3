from django.db import migrations
from django.db.migrations.state import StateApps


def move_content_type(apps: StateApps, schema_editor: object) -> None:
    """Permissions and audit records refer to the content type, so they follow it."""
    content_types = apps.get_model("contenttypes", "ContentType").objects
    content_types.filter(app_label="portal", model="token").update(app_label="accounts")


class Migration(migrations.Migration):
    dependencies = [("portal", "0002_merge_owners"), ("contenttypes", "0002_remove_content_type_name")]
    operations = [
        migrations.RunPython(move_content_type, migrations.RunPython.noop),
        migrations.SeparateDatabaseAndState(
            database_operations=[migrations.AlterModelTable("Token", "accounts_token")],
            state_operations=[migrations.DeleteModel("Token")],
        ),
    ]
