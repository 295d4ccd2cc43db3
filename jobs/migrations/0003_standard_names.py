from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_service_heartbeat")]
    operations = [
        migrations.RenameModel("Turnstile", "Semaphore"),
        migrations.RenameModel("Ticket", "SemaphoreRequest"),
        migrations.RenameField("job", "memo", "checkpoint"),
        migrations.RenameField("job", "crashes", "crash_count"),
        migrations.RenameField("attempt", "leads", "is_coordinator"),
        migrations.RenameField("attempt", "beat_at", "last_heartbeat_at"),
        migrations.RenameField("logline", "at", "created_at"),
        migrations.RenameField("logline", "warning", "is_warning"),
        migrations.RenameField("semaphore", "issued", "request_count"),
        migrations.RenameField("semaphorerequest", "turnstile", "semaphore"),
    ]
