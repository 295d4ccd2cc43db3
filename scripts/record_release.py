"""Record the public interface and the stored data of a release, for the tests in tests/released.

python -m scripts.record_release VENV/bin/blastdepot tests/released/VERSION
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from azure.storage.blob import ContainerClient

from tests.released.archive import Installation
from tests.released.client import PortalClient, run_merge
from tests.released.interface import describe_commands, describe_outputs
from tests.support.depot import Depot
from tests.support.mirror import Mirror, make_database, make_taxonomy
from tests.support.services import run_azurite, run_postgres

DATABASE_NAMES = ("nt", "swissprot", "strains", "inhouse")
CREATE_OPERATOR = """
from django.contrib.auth.models import Group, User
User.objects.create_user("operator", password="operator-password", is_staff=True).groups.set(
    Group.objects.filter(name="Operator")
)
"""


def create_directory(parent: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=parent))


def record_interface(executable: Path, scratch: Path, output_path: Path) -> None:
    depot = Depot(create_directory(scratch) / "home", executable)
    with Mirror(create_directory(scratch)) as mirror:
        mirror.publish_release(make_database("nt"), make_taxonomy())
        sections = {"commands": describe_commands(depot)} | describe_outputs(depot, mirror)
    output_path.write_text(json.dumps({name: sorted(items) for name, items in sections.items()}, indent=1))


def install_databases(depot: Depot, mirror: Mirror) -> None:
    depot("source", "add", "mirror", "--kind", "archives", "--url", mirror.url, "--default")
    depot("store", "add", "cloud", "--kind", "azure", "--container", "recorded-container")
    for seed in range(4):
        mirror.publish_release(make_database("nt", seed=seed), make_database("swissprot", "prot", 2, seed))
        mirror.publish_release(make_taxonomy())
        if not seed:
            depot("add", "nt", "--keep", 2)
            depot("add", "swissprot", "--store", "cloud", "--keep", 1, "--when-in-use", "switch")
        depot("sync", env={"BLASTDEPOT_GRACE_DAYS": "0"})
        for name in ("nt", "swissprot") if not seed else ():
            depot("pin", name)
    depot("rollback", "nt")
    depot("shards", "nt", 2)
    depot("shards", "swissprot", 2)
    fasta = "".join(record.fasta for record in make_database("strains", volume_count=1).records)
    depot("add", "strains", "--fasta", mirror.put_file("strains.fa", fasta.encode()), "--parse-seqids")
    depot("adopt", make_database("inhouse", volume_count=1).copy_to(depot.home / "old"))
    depot("nightly")


def populate_through_api(depot: Depot) -> dict[str, Any]:
    """Create a user, tokens, a merge, a lease and queued jobs. Return the values that the tests expect."""
    depot("shell", "-c", CREATE_OPERATOR)
    tokens = {
        name: depot("token", "create", name, "--scope", scope).stdout.strip()
        for name, scope in {"operate": "operate", "lease": "lease", "revoked": "read"}.items()
    }
    depot("token", "revoke", "revoked")
    with depot.run_server() as url:
        run_merge(PortalClient(url, tokens["operate"]))
    with depot.run_server("--only", "web") as url:
        client = PortalClient(url, tokens["operate"])
        client.call("PUT", "flags/EXTENDED_OUTFMT", json={"value": False})
        lease_request = {"database": "nt", "holder": "pipeline"}
        lease = PortalClient(url, tokens["lease"]).call("POST", "leases", json=lease_request).json()
        label = client.get_json("databases/nt")["live"]["label"]
        queued_jobs = [
            client.call("POST", "databases/nt/verify", json={"version": label, "deep": True}).json(),
            client.call("POST", "databases/nt/shards", json={"count": 3}).json(),
            client.call("POST", "databases/inhouse/install", json={"when_free": True}).json(),
        ]
        paths = ["catalog", "flags", "merges", "merges/1", "jobs?kind=sync", "jobs?active=true", "jobs/4/log"]
        paths += [
            f"databases/{name}{suffix}" for name in DATABASE_NAMES for suffix in ("", "/versions", "/files")
        ]
        responses = {path: client.get_json(path) for path in paths}
    job_ids = [job["id"] for job in queued_jobs]
    return {"tokens": tokens, "lease_id": lease["id"], "queued_job_ids": job_ids, "responses": responses}


def record_installation(executable: Path, scratch: Path, output_path: Path, postgres_url: str = "") -> None:
    depot = Depot(create_directory(scratch) / "home", executable)
    with (
        Mirror(create_directory(scratch)) as mirror,
        run_azurite(create_directory(scratch)) as connection_string,
    ):
        depot.env |= {
            "DATABASE_URL": postgres_url,
            "AZURE_STORAGE_CONNECTION_STRING": connection_string,
            "BLASTDEPOT_MERGE_KEEP_DAYS": "100000",
        }
        install_databases(depot, mirror)
        expected = populate_through_api(depot)
        container = ContainerClient.from_connection_string(connection_string, "recorded-container")
        installation = Installation(depot.home, mirror.root, mirror.url, container, postgres_url)
        installation.save(output_path, expected, create_directory(scratch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("executable", type=Path, help="the release's blastdepot command")
    parser.add_argument("output_directory", type=Path)
    options = parser.parse_args()
    executable = options.executable.absolute()
    output_directory = options.output_directory
    os.environ["PYTHONPATH"] = str(Path("tests/support/offline").absolute())  # Blocks all hosts but loopback.
    with tempfile.TemporaryDirectory() as name, run_postgres() as server_url:
        record_interface(executable, Path(name), output_directory / "interface.json")
        record_installation(executable, Path(name), output_directory / "sqlite.tar.xz")
        record_installation(
            executable, Path(name), output_directory / "postgresql.tar.xz", f"{server_url}/postgres"
        )


if __name__ == "__main__":
    main()
