from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("databases", "0004_upgrade_versions_and_modes")]
    operations = [
        migrations.RenameModel("Night", "NightlyRun"),
        migrations.RenameModel("NightEntry", "NightlyRunResult"),
        migrations.RenameField("nightlyrunresult", "night", "nightly_run"),
        migrations.RenameField("version", "sequences", "sequence_count"),
        migrations.RenameField("version", "letters", "letter_count"),
        migrations.RenameField("version", "volumes", "volume_count"),
        migrations.RenameField("version", "unsettled", "needs_storage_sync"),
        migrations.RenameField("version", "input_stamp", "input_change_token"),
        migrations.RenameField("version", "reserved", "reserved_bytes"),
        migrations.RenameField("version", "damage", "corruption"),
        migrations.RenameField("catalogentry", "sequences", "sequence_count"),
        migrations.RenameField("catalogentry", "letters", "letter_count"),
        migrations.RenameField("catalogentry", "volumes", "volume_count"),
        migrations.RenameField("catalogentry", "updated", "upstream_date"),
        migrations.RenameField("catalogentry", "entry", "manifest_entry"),
        migrations.RenameField("database", "keep", "keep_count"),
        migrations.RenameField("database", "flat_state", "flat_copy_state"),
        migrations.RenameField("store", "folder_mode", "directory_mode"),
        migrations.RenameField("store", "flat_folder", "flat_copy_enabled"),
        migrations.RenameField("source", "connections", "max_connections"),
        migrations.RenameField("source", "failures", "failure_count"),
        migrations.RenameField("stagedfile", "attempts", "attempt_count"),
        migrations.RenameField("alert", "unsent", "pending_channels"),
        migrations.RenameField("alert", "held_until", "locked_until"),
        migrations.RenameField("taxonomyset", "current_at", "confirmed_at"),
        migrations.AlterModelOptions("taxonomyset", {"ordering": ["-confirmed_at", "-id"]}),
    ]
