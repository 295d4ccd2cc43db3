"""Extends the demo's server with releases that a test controls, a request log and fault injection."""

import json
import math
import shutil
import threading
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from databases.blastdb.metadata import get_metadata_name
from databases.sources.catalog import MANIFEST_NAME
from portal.demo.layout import Layout
from portal.demo.server import Server, send_body
from tests.support.mirror.builders import BuiltTaxonomy
from tests.support.mirror.faults import Fault, Hook, Stall

NON_VOLUME_PATTERNS = ("*.md5", "*.json", "latest-dir", "listing", "taxdb.*", "taxonomy4blast.*")


@dataclass
class LoggedRequest:
    method: str
    name: str
    path: str
    headers: dict
    status: int = 0
    bytes_sent: int = 0


@dataclass
class FaultRule:
    pattern: str
    fault: Fault
    times: float
    method: str | None
    skip: int

    def should_apply(self, request):
        if not fnmatchcase(request.name, self.pattern) or self.method not in (None, request.method):
            return False
        self.skip -= 1
        return -self.times <= self.skip < 0


class Mirror(Server):
    """`latency` is in seconds per request. `rate` is in bytes per second per connection."""

    def __init__(self, directory, kind="archives", latency=0, rate=None):
        super().__init__(directory, kind)
        self.latency, self.rate = latency, rate
        self.layout = Layout(directory, kind)
        self.databases, self.taxonomy = {}, []
        self.requests = []
        self.peak_concurrency = self._active_request_count = 0
        self._rules = []
        self._lock = threading.Lock()

    def stop(self):
        self.clear_faults()
        super().stop()

    # Releases

    def publish_release(self, *builds, excluded_files=(), extra_archive_files=()):
        """Add or replace the databases and the taxonomy in `builds`. In a bucket, this creates a snapshot.

        `excluded_files` names taxonomy files to omit. `extra_archive_files` are added to each new archive.
        """
        new_databases = {build.name: build for build in builds if not isinstance(build, BuiltTaxonomy)}
        for build in builds:
            if isinstance(build, BuiltTaxonomy):
                self.taxonomy = build.files
        self.taxonomy = [file for file in self.taxonomy if file.name not in excluded_files]
        self.databases |= new_databases
        if self.kind != "archives":
            self.layout = Layout(self.root, self.kind, self._get_next_snapshot_name())
        for database in (new_databases if self.kind == "archives" else self.databases).values():
            self.layout.add_database(database.name, database.files, extra_archive_files)
        if self.taxonomy:
            self.layout.add_taxonomy(self.taxonomy)
        else:
            self.layout.entries.pop("taxdb", None)
            self.delete_files("taxdb.tar.gz*")
        self.layout.write_manifest()
        return self

    def remove_database(self, name):
        """Publish a release without the database `name`."""
        database = self.databases.pop(name)
        entry = self.layout.entries.pop(name)
        self.publish_release()
        for url in [*entry["files"], get_metadata_name(name, database.dbtype)]:
            self.delete_files(url.rpartition("/")[2] + "*")

    def remove_taxonomy(self):
        self.taxonomy = []
        self.publish_release()

    def delete_old_snapshots(self):
        for directory in self.root.iterdir():
            if directory.is_dir() and directory != self.layout.directory:
                shutil.rmtree(directory)

    def create_incomplete_snapshot(self):
        """Create a newer snapshot directory that has no manifest."""
        Layout(self.root, self.kind, self._get_next_snapshot_name()).write_file("nt.00.nsq", b"unfinished")

    def _get_next_snapshot_name(self):
        date_format = "%Y-%m-%d-%H-%M-%S"
        next_day = datetime.strptime(self.layout.snapshot, date_format) + timedelta(days=1)
        return next_day.strftime(date_format)

    # Changes to the current release

    def get_path(self, name):
        return self.layout.directory / name

    def put_file(self, name, content, update_md5=True):
        """Write a file and return its URL. If `update_md5` is true, also write an archive's .md5 file."""
        self.layout.write_file(name, content)
        if update_md5 and name.endswith(".tar.gz"):
            self.layout.write_checksum(name)
        return self.url + self.get_path(name).relative_to(self.root).as_posix()

    def delete_files(self, pattern):
        for file in self.layout.directory.glob(pattern):
            file.unlink()

    def edit_manifest_entry(self, db, changes):
        """Apply `changes` to the manifest entry of `db`. A value of None removes the key."""
        merged = self.layout.entries[db] | changes
        self.layout.entries[db] = {key: value for key, value in merged.items() if value is not None}
        self.put_file(MANIFEST_NAME, json.dumps(list(self.layout.entries.values())).encode())

    def replace_volume(self, other_build, volume_index):
        """Replace a volume with that of `other_build`, and keep all checksums valid."""
        files = [file for file in other_build.files if file.stem == f"{other_build.name}.{volume_index:02}"]
        if self.kind == "archives":
            self.layout.write_archive(f"{files[0].stem}.tar.gz", files)
        else:
            for file in files:
                self.put_file(file.name, file.read_bytes())

    def get_volume_file_name(self, db, volume_index=None):
        """Return the name of the file with a volume's sequences: an archive, or the .nsq or .psq file."""
        extension = "tar.gz" if self.kind == "archives" else f"{self.databases[db].dbtype[0]}sq"
        return f"{db}.{extension}" if volume_index is None else f"{db}.{volume_index:02}.{extension}"

    # Faults

    def inject_fault(self, pattern, fault, times=math.inf, method=None, skip=0):
        """Apply `fault` to `times` requests whose file name matches `pattern`, after the first `skip`.

        The name of a bucket listing is `listing`.
        """
        self._rules.append(FaultRule(pattern, fault, times, method, skip))
        return fault

    def add_hook(self, pattern, callback, times=1, method="GET"):
        self.inject_fault(pattern, Hook(callback), times, method)

    def stall_download(self, pattern, after_bytes=0, times=1):
        """Stall matching downloads after `after_bytes`, and return the `Stall`."""
        return self.inject_fault(pattern, Stall(after_bytes), times, "GET")

    def clear_faults(self):
        rules, self._rules = self._rules, []
        for rule in rules:
            rule.fault.release()

    # Request log

    def get_requests(self, pattern="*", method="GET"):
        return [
            request
            for request in list(self.requests)
            if request.method == method and fnmatchcase(request.name, pattern)
        ]

    def get_volume_requests(self):
        return [
            request
            for request in self.get_requests()
            if not any(fnmatchcase(request.name, pattern) for pattern in NON_VOLUME_PATTERNS)
        ]

    def get_fetched_volumes(self):
        return sorted({request.name for request in self.get_volume_requests()})

    def count_volume_bytes(self):
        return sum(request.bytes_sent for request in self.get_volume_requests())

    def clear_request_log(self):
        self.requests, self.peak_concurrency = [], 0

    # Serving

    def handle_request(self, request, handler):
        log_entry = LoggedRequest(request.method, request.name, request.path, dict(request.headers))
        with self._lock:
            self.requests.append(log_entry)
            faults = [rule.fault for rule in self._rules if rule.should_apply(request)]
            self._active_request_count += 1
            self.peak_concurrency = max(self.peak_concurrency, self._active_request_count)
        try:
            time.sleep(self.latency)
            for fault in faults:
                fault.on_request(request)
        finally:
            # Decrement before responding: the client's next request can arrive before this thread ends.
            with self._lock:
                self._active_request_count -= 1
        reply = self.build_response(request)
        for fault in faults:
            reply = fault.modify_reply(reply)
        log_entry.status = reply.status
        with reply.body:
            self._send_headers(reply, handler)
            if request.method == "GET":
                self._send_body(reply, handler, log_entry, faults)

    def _send_headers(self, reply, handler):
        handler.send_response(reply.status)
        for name, value in ({"Content-Length": str(reply.length)} | reply.headers).items():
            if value is not None:
                handler.send_header(name, value)
        handler.end_headers()

    def _send_body(self, reply, handler, log_entry, faults):
        for fault in faults:
            if fault.after_bytes is not None and fault.after_bytes < reply.length:
                self._send_until(fault.after_bytes, reply, handler.connection, log_entry)
                if not fault.interrupt_body(handler.connection):
                    handler.close_connection = True
                    return
        self._send_until(reply.length, reply, handler.connection, log_entry)

    def _send_until(self, end, reply, connection, log_entry):
        send_time = time.monotonic()
        while (start := log_entry.bytes_sent) < end:
            byte_count = min(end - start, max(1, int(self.rate / 100)) if self.rate else end)
            if self.rate:
                send_time += byte_count / self.rate
                time.sleep(max(0, send_time - time.monotonic()))
            log_entry.bytes_sent += byte_count
            send_body(reply, connection, start, byte_count)
