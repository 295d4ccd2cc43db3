"""Runs random concurrent commands with injected faults, and checks the invariants after every step."""

import json
import random
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from tests.support.campaigns import kill_points
from tests.support.campaigns.oracle import Oracle
from tests.support.depot import Depot
from tests.support.mirror import make_taxonomy

OPERATION_WEIGHTS = {
    **{"release": 6, "sync": 2, "nightly": 2, "rollback": 3, "install": 2, "approve": 1, "verify": 1},
    **{"pin": 2, "unpin": 2, "prune": 3, "take_lease": 2, "release_lease": 3, "configure": 1},
    **{"corrupt": 3, "fill_disk": 1},
}
KILL_PROBABILITY = 0.25
MAX_PINS = MAX_LEASES = 2
CRASH_TEXTS = ("Traceback", "Internal error", "deadlock", "database failed")


class Simulation:
    """`disk` is the mount point of a small dedicated filesystem, which holds the store."""

    def __init__(self, scratch, disk, mirror, database_url, seed):
        self._scratch, self._mirror = scratch, mirror
        self._store, self._filler = disk / "store", disk / "filler"
        self._random = random.Random(seed)
        self._oracle = Oracle(self._store)
        self._depot = Depot(scratch / "home")
        self._depot.env |= {"DATABASE_URL": database_url, "BLASTDEPOT_GRACE_DAYS": "0"}
        self._pinned, self._unpinned, self._corrupted_inodes = set(), set(), set()
        self._leases = {}
        self.history, self.counts = [], Counter()

    def __enter__(self):
        self._depot("source", "add", "mirror", "--kind", "s3", "--url", self._mirror.url, "--default")
        self._depot("store", "add", "small", "--kind", "filesystem", "--path", self._store, "--default")
        self._mirror.publish_release(self._oracle.create_release(), make_taxonomy())
        self._depot("sync", "nt")
        return self

    def __exit__(self, *exc_info):
        self._depot.close()

    def run_step(self):
        """A seed fixes the operations. Their interleaving, and so the versions that they name, can differ."""
        self.history.append("step")
        if self._filler.exists() and self._random.random() < 0.4:
            self._filler.unlink()
            self.history.append("  free the disk")
        names = self._random.choices(
            *zip(*OPERATION_WEIGHTS.items(), strict=True), k=self._random.randint(1, 3)
        )
        names = sorted(set(names))
        self.counts.update(names)
        tasks = [task for name in names if (task := getattr(self, f"_plan_{name}")())]
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda task: task(), tasks))
        self._check_protected_versions()
        self._check_entry_points()

    def check_recovery(self):
        """Assert that the next release can be installed after the last step."""
        self._filler.unlink(missing_ok=True)
        self._mirror.publish_release(build := self._oracle.create_release())
        for command in ("sync nt", "install nt", "verify nt"):
            status, output = self._run_logged(command)
            assert status == 0, f"`{command}` fails after the last step: {output}"
        label = (self._store / "nt").resolve().name
        assert self._oracle.get_build(label) == build and self._oracle.check_search(
            label, ["nt"], self._store
        )

    # Each _plan method draws its random values, and returns a task to run concurrently, or None.

    def _plan_command(self, command):
        kill_point = self._random.randint(1, 12 if command.split()[0] in ("pin", "verify") else 60)
        return partial(
            self._run_logged, command, kill_point if self._random.random() < KILL_PROBABILITY else 0
        )

    def _plan_release(self):
        self._mirror.publish_release(self._oracle.create_release()).delete_old_snapshots()
        return self._plan_command("sync nt")

    def _plan_sync(self):
        return self._plan_command(self._random.choice(["sync nt", "sync nt --reprepare"]))

    def _plan_nightly(self):
        return self._plan_command("nightly")

    def _plan_rollback(self):
        return self._plan_command(f"rollback nt {self._random.choice(['', self._choose_label()])}")

    def _plan_install(self):
        return self._plan_command("install nt")

    def _plan_approve(self):
        return self._plan_command("approve nt")

    def _plan_verify(self):
        return self._plan_command(f"verify nt --version {self._choose_label()}")

    def _plan_prune(self):
        return self._plan_command("prune nt")

    def _plan_configure(self):
        policy = self._random.choice(["defer", "switch"])
        return self._plan_command(f"add nt --keep {self._random.randint(1, 3)} --when-in-use {policy}")

    def _plan_pin(self):
        label = self._choose_label()
        run_pin = self._plan_command(f"pin nt {label}")

        def pin_version():
            status, _ = run_pin()
            # An unpin that was killed may still run later. A pin that was killed may have taken effect.
            if status == 0 and label not in self._unpinned:
                self._pinned.add(label)

        return pin_version if len(self._pinned) < MAX_PINS else None

    def _plan_unpin(self):
        labels = [version["label"] for version in self._list_versions() if version["pinned"]]
        label = self._choose_item(labels)
        self._unpinned.add(label)
        self._pinned.discard(label)
        return self._plan_command(f"unpin nt {label}") if label else None

    def _plan_take_lease(self):
        options = self._random.choice([[], ["--version", self._choose_label()]])

        def take_lease():
            script = 'echo "$BLASTDEPOT_VERSION"; read line'
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = self._depot.start("use", "nt", *options, "--", "sh", "-c", script, **pipes)
            if label := process.stdout.readline().strip():
                self._leases[process] = label
                self.history.append(f"  lease {label}")
            else:
                process.communicate()

        return take_lease if len(self._leases) < MAX_LEASES else None

    def _plan_release_lease(self):
        if process := self._choose_item(list(self._leases)):
            self.history.append(f"  release the lease on {self._leases.pop(process)}")
            return partial(process.communicate, "\n")
        return None

    def _plan_fill_disk(self):
        with suppress(OSError), self._filler.open("ab", buffering=0) as filler:
            while filler.write(bytes(1 << 16)):
                pass
        self.history.append("  fill the disk")

    def _plan_corrupt(self):
        """Only a read can find corruption, so verify one version with the corrupt file to completion."""
        label = self._choose_label()
        path = self._oracle.get_directory(label) / f"nt.{self._random.randrange(3):02}.nsq"
        interrupted_verify = self._plan_command(f"verify nt --version {label}")
        if not path.exists():
            return None
        with path.open("r+b") as file:
            file.seek(100)
            file.write(bytes(300))
        inode = path.stat().st_ino
        self._corrupted_inodes.add(inode)
        self.history.append(f"  corrupt {label}/{path.name}")

        def verify_until_detected():
            output = interrupted_verify()[1]
            while f"error: nt: Version {label} is corrupt" not in output:
                affected_versions = [
                    v for v in self._list_versions() if inode in self._get_inodes(v["label"])
                ]
                if not affected_versions:
                    return
                output = self._run_logged(f"verify nt --version {affected_versions[0]['label']}")[1]
                assert "nt: verified" not in output, output
                if f"Version {affected_versions[0]['label']} is corrupt" in output:
                    return
                assert "so it cannot be verified" in output, output

        return verify_until_detected

    # Invariants

    def _check_protected_versions(self):
        for process, label in list(self._leases.items()):
            if process.poll() is not None:
                assert "found corrupt" in process.communicate()[1], f"the lease on {label} was lost"
                del self._leases[process]
        for label in {*self._pinned, *self._leases.values()}:
            directory = self._oracle.get_directory(label)
            assert (directory / "blastdepot-manifest.json").exists(), f"protected version {label} was deleted"
            missing = [
                name for name in self._oracle.get_build(label).contents if not (directory / name).exists()
            ]
            assert not missing, f"protected version {label} lacks {missing}"
            status, db = self._run_unlogged(f"path nt --version {label}")
            is_served = status == 0 and self._oracle.check_search(label, [db.strip()], directory)
            is_corrupt = self._get_inodes(label) & self._corrupted_inodes
            assert is_served or is_corrupt, f"protected version {label} cannot be searched"
            self.counts["protected versions checked"] += 1

    def _check_entry_points(self):
        """Check read-only entry points first, because a job would repair the state after a kill."""
        live_label = (self._store / "nt").resolve().name if (self._store / "nt").exists() else None
        blastdb = shlex.split(self._run_unlogged("env --store small")[1])[1].removeprefix("BLASTDB=")
        for db in ("nt", "nt/nt"):
            if live_label:
                assert self._oracle.check_search(live_label, [db], blastdb), f"-db {db} fails"
            else:
                info = subprocess.run(["blastdbcmd", "-db", db, "-info"], cwd=blastdb, capture_output=True)
                assert info.returncode, f"-db {db} opens although no version is live"
            self.counts["searches correct" if live_label else "searches rejected"] += 1
        for command in ("path nt", "use nt -- printenv BLASTDEPOT_DB", "pull", "shards nt 2"):
            is_served = self._check_pull() if command == "pull" else self._check_printed_paths(command)
            self.counts["searches correct" if is_served else "searches rejected"] += 1

    def _check_printed_paths(self, command):
        status, output = self._run_unlogged(command)
        db_values = [line for line in output.splitlines() if line.startswith("/")]
        if status:
            return False
        label = Path(db_values[0]).relative_to(self._store).parts[2]
        assert self._oracle.check_search(label, db_values, self._oracle.get_directory(label)), (
            f"{command} fails"
        )
        return True

    def _check_pull(self):
        pull_directory = self._scratch / "node"
        if self._run_unlogged(f"pull nt {pull_directory}")[0]:
            return False
        label = json.loads((pull_directory / ".blastdepot-pull/nt.json").read_text())["version"]
        assert self._oracle.check_search(label, [pull_directory / "nt"], pull_directory), (
            "the pulled copy fails"
        )
        return True

    # Helpers

    def _run_logged(self, command, kill_point=0):
        status, output = self._run_unlogged(command, kill_point)
        self.history.append(f"  {command} (kill point {kill_point}) -> {status}: {output.strip()[-400:]}")
        self.counts["kills"] += status == -signal.SIGKILL
        return status, output

    def _run_unlogged(self, command, kill_point=0):
        directory = Path(tempfile.mkdtemp(dir=self._scratch))
        status, output, _ = kill_points.run_command(command.split(), self._depot.env, directory, kill_point)
        shutil.rmtree(directory)
        assert status in (0, 1, -signal.SIGKILL if kill_point else 0), f"`{command}` exits {status}: {output}"
        assert not any(text in output for text in CRASH_TEXTS), f"`{command}` prints: {output}"
        return status, output

    def _list_versions(self):
        versions = json.loads(self._run_unlogged("status nt --json")[1])["databases"][0]["versions"]
        return [version for version in versions if version["state"] in ("waiting", "live", "retired")]

    def _choose_label(self):
        directories = sorted(
            self._store.glob(".versions/nt/*/.alias-nucl"), key=lambda path: path.stat().st_mtime
        )
        return self._choose_item([path.parent.name for path in directories])

    def _choose_item(self, items):
        """Draw exactly one random number, regardless of the length of `items`."""
        fraction = self._random.random()
        return items[int(fraction * len(items))] if items else None

    def _get_inodes(self, label):
        with suppress(FileNotFoundError):
            return {path.stat().st_ino for path in self._oracle.get_directory(label).glob("*.nsq")}
        return set()
