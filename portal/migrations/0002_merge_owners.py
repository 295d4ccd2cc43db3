from django.conf import settings
from django.db import migrations
from django.db.migrations.state import StateApps


def assign_owners(apps: StateApps, schema_editor: object) -> None:
    """A name can be reused, so only an account or token that existed at submission is the owner."""
    users, tokens = (
        apps.get_model(settings.AUTH_USER_MODEL).objects,
        apps.get_model("portal", "Token").objects,
    )
    for merge in apps.get_model("merges", "Merge").objects.only("requested_by", "created_at"):
        if merge.requested_by.startswith("token:"):
            named = tokens.filter(name=merge.requested_by.removeprefix("token:"))
            kind, owner = "token", named.filter(created_at__lte=merge.created_at).order_by("pk").last()
        else:
            named = users.filter(username=merge.requested_by)
            kind, owner = "user", named.filter(date_joined__lte=merge.created_at).first()
        if owner:
            merge.owner = f"{kind}:{owner.pk}"
            merge.save(update_fields=["owner"])


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0001_initial"),
        ("merges", "0002_owner"),
        ("auth", "0012_alter_user_first_name_max_length"),
    ]
    operations = [migrations.RunPython(assign_owners, migrations.RunPython.noop)]
