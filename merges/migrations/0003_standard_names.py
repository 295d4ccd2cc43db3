from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("merges", "0002_owner")]
    operations = [
        migrations.RenameField("merge", "folder", "results_directory"),
        migrations.RenameField("merge", "searched", "searched_version"),
        migrations.RenameField("merge", "key", "storage_key"),
    ]
