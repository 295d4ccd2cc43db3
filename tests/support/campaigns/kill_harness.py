"""The kill campaign's scenarios and invariants. The store is compared with the original builds."""

import os
import shutil
import signal
import subprocess
from dataclasses import dataclass

from tests.support.campaigns import kill_points
from tests.support.depot import Depot
from tests.support.mirror import Mirror, make_database, make_taxonomy

BUILD_COUNT = 3


@dataclass(frozen=True)
class Scenario:
    command: str
    # The number of builds that are installed before `command` runs.
    installed_count: int
    # The index of the build that is live afterwards, or None if no build is.
    expected_live_build: int | None
    kind: str = "archives"
    has_waiting_version: bool = False
    is_fasta: bool = False
    keep_count: int = 1


SCENARIOS = {
    "first-sync": Scenario("sync nt", 0, 0),
    "update": Scenario("sync nt", 1, 1),
    "bucket-update": Scenario("sync nt", 1, 1, "s3"),
    "fasta-update": Scenario("sync nt", 1, 1, is_fasta=True),
    "nightly": Scenario("nightly", 2, 2, "gcs"),
    "install": Scenario("install nt", 1, 1, has_waiting_version=True),
    "rollback": Scenario("rollback nt", 3, 1, keep_count=3),
    "prune": Scenario("prune nt", 3, 2),
    "remove": Scenario("remove --yes nt", 2, None),
}


class KillHarness:
    def __init__(self, directory, scenario):
        self.directory, self.scenario = directory, scenario
        self.depot = Depot(directory / "home")
        self.depot.env["BLASTDEPOT_AFTER_PUBLISH"] = (
            'echo $BLASTDEPOT_VERSION > "$BLASTDEPOT_HOME/hook-output"'
        )
        self.builds = [make_database("nt", seed=seed) for seed in range(BUILD_COUNT)]

    def __enter__(self):
        (self.directory / "mirror").mkdir(parents=True)
        self.mirror = Mirror(self.directory / "mirror", self.scenario.kind).__enter__()
        self._prepare_home()
        self.initial_live_build = self._get_live_build()
        self.depot.home.rename(self.directory / "start")
        return self

    def __exit__(self, *exc_info):
        self.mirror.__exit__(*exc_info)

    def list_kill_points(self):
        """Run the command to completion, and return its steps. The first is kill point 1."""
        self._reset_home()
        steps = self._run_command(self.scenario.command)
        self._check_final_state()
        return steps

    def run_and_kill(self, kill_point):
        """Return the step at `kill_point`, or an empty string if the command exited before it."""
        self._reset_home()
        status, output, steps = kill_points.run_command(
            self.scenario.command.split(), self.depot.env, self.directory, kill_point
        )
        assert status in (0, -signal.SIGKILL), output
        return steps[-1] if status else ""

    def check_and_recover(self, verify_first):
        live_build = self._get_live_build()
        assert live_build in (self.initial_live_build, self.scenario.expected_live_build), (
            f"build {live_build} is live"
        )
        if verify_first and live_build is not None:
            self._run_command("verify nt")
        if not self.depot.execute_sql("SELECT 1 FROM databases_database WHERE removed_at NOT NULL"):
            self._run_command(self.scenario.command)
        self._check_final_state()
        if not verify_first and self.scenario.expected_live_build is not None:
            self._run_command("verify nt")

    def _prepare_home(self):
        scenario = self.scenario
        url = self._publish_build(0)
        self._run_command(f"source add mirror --kind {scenario.kind} --url {self.mirror.url} --default")
        self._run_command(f"add nt --fasta {url} --parse-seqids" if scenario.is_fasta else "add nt")
        self.depot.execute_sql("UPDATE databases_database SET keep_count = ?", scenario.keep_count)
        for build_index in range(scenario.installed_count):
            self._run_command("sync nt")
            if build_index + 1 < BUILD_COUNT:
                self._publish_build(build_index + 1)
        if scenario.has_waiting_version:
            with (self.depot.store_root / "nt/nt.00.nsq").open():
                self._run_command("sync nt")
            assert self._get_live_build() == 0
        self.depot.env["BLASTDEPOT_GRACE_DAYS"] = "0"

    def _publish_build(self, build_index):
        self.mirror.publish_release(self.builds[build_index], make_taxonomy(build_index))
        fasta = "".join(record.fasta for record in self.builds[build_index].records)
        return self.mirror.put_file("nt.fa", f"{fasta}{chr(10) * build_index}".encode())

    def _reset_home(self):
        shutil.rmtree(self.depot.home, ignore_errors=True)
        # Unlike shutil.copytree, cp -a preserves hard links.
        subprocess.run(["cp", "-a", self.directory / "start", self.depot.home], check=True)

    def _run_command(self, command):
        status, output, steps = kill_points.run_command(command.split(), self.depot.env, self.directory)
        assert (status, "Traceback" in output) == (0, False), f"`{command}` ended with {status}: {output}"
        return steps

    def _get_live_build(self):
        """Return the index of the live build, or None. Assert that each entry point serves one build."""
        store = self.depot.store_root
        for directory in (store, store / "nt"):
            taxdb_files = {
                file.name: file.read_bytes() for file in directory.glob("taxdb.bt?") if file.exists()
            }
            revisions = (make_taxonomy(build_index).contents for build_index in range(BUILD_COUNT))
            assert any(taxdb_files.items() <= revision.items() for revision in revisions), (
                f"mixed taxonomy in {directory}"
            )
        if (store / "nt.nal").exists():
            self._identify_build("nt")
        if not os.path.lexists(store / "nt"):
            return None
        build_index = self._identify_build("nt/nt")
        if self.scenario.is_fasta:  # Each run of makeblastdb produces different bytes.
            return build_index
        expected_files = self.builds[build_index].contents | make_taxonomy(build_index).contents
        for name, content in expected_files.items():
            file = store / "nt" / name
            assert file.exists(), f"{name} is missing"
            assert name.startswith("tax") or file.read_bytes() == content, f"{name} differs"
        return build_index

    def _identify_build(self, db):
        command = ["blastdbcmd", "-db", db, "-entry", "all", "-outfmt", "%a %s"]
        result = subprocess.run(command, cwd=self.depot.store_root, capture_output=True, text=True)
        expected_outputs = [
            "".join(f"{record.accession} {record.sequence}\n" for record in build.records)
            for build in self.builds
        ]
        assert result.stdout in expected_outputs, f"-db {db} matches no complete build: {result.stderr}"
        return expected_outputs.index(result.stdout)

    def _check_final_state(self):
        depot, expected = self.depot, self.scenario.expected_live_build
        assert (live_build := self._get_live_build()) == expected, (
            f"build {live_build} is live, expected {expected}"
        )
        version_states = dict(
            depot.execute_sql("SELECT label, state FROM databases_version WHERE state != 'pruned'")
        )
        directory_names = {directory.name for directory in depot.store_root.glob(".versions/nt/*")}
        assert directory_names == version_states.keys(), (
            f"the store has {directory_names}, and SQL {version_states}"
        )
        assert len(version_states) == (0 if expected is None else self.scenario.keep_count), (
            f"{version_states} are kept"
        )
        pruned_query = "SELECT label FROM databases_version WHERE state = 'pruned' AND live_at"
        for (label,) in depot.execute_sql(pruned_query):
            assert (depot.store_root / f".history/nt/{label}.json").exists(), (
                f"the manifest of {label} is missing"
            )
        open_periods = depot.execute_sql("SELECT id FROM databases_liveperiod WHERE end IS NULL")
        assert len(open_periods) == (expected is not None), f"{len(open_periods)} live periods are open"
        if expected is None:
            assert not list(depot.store_root.glob("nt*")), "a pointer remains after the removal"
            return
        label = (depot.store_root / "nt").resolve().name
        assert version_states[label] == "live", f"the pointer names a {version_states[label]} version"
        assert self._identify_build("nt") == expected, "the alias points to an outdated version"
        assert (depot.home / "hook-output").read_text().strip() == label, (
            "the after-publish command was skipped"
        )
