from django.db import migrations
from django.db.migrations.state import StateApps


def add_built_in(apps: StateApps, schema_editor: object) -> None:
    source = apps.get_model("databases", "Source").objects
    ncbi = "https://ftp.ncbi.nlm.nih.gov/blast/db/"
    source.create(name="ncbi", kind="archives", url=ncbi, connections=4, is_default=True)
    source.create(name="aws", kind="s3", url="https://ncbi-blast-databases.s3.amazonaws.com/")
    source.create(name="gcp", kind="gcs", url="https://storage.googleapis.com/blast-db/")
    apps.get_model("databases", "Store").objects.create(name="local", path="blastdb", is_default=True)


class Migration(migrations.Migration):
    dependencies = [("databases", "0001_initial")]
    operations = [migrations.RunPython(add_built_in, migrations.RunPython.noop)]
