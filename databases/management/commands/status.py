import json
import sys
from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.utils import timezone

from core.formatting import replace_control_characters
from core.management.base import DepotCommand
from databases import selectors
from databases.cli.locate import add_store_option
from databases.cli.status import DESCRIPTION, add_status_options, build_content_cells
from databases.management.base import add_database_arguments, get_version
from databases.models import Database, Version
from databases.services import usage
from databases.services.lookup import find_database
from jobs.attempts import requeue_stale_attempts
from jobs.models import Job
from jobs.progress_display import format_progress


def format_timestamp(timestamp: datetime | None) -> str:
    return f"{timezone.localtime(timestamp):%Y-%m-%d %H:%M}" if timestamp else ""


class Command(DepotCommand):
    help = DESCRIPTION

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_database_arguments(parser, "all")
        add_status_options(parser, timezone.get_current_timezone())
        add_store_option(parser)

    def handle(self, **options: Any) -> None:
        requeue_stale_attempts()  # So that a killed sync does not show as running.
        names = options["names"]
        databases = [find_database(name, include_removed=True) for name in names]
        selected_versions = [databases[0].get_version(label)] if (label := get_version(options)) else []
        if options["at"]:
            return self._print_history(databases, selected_versions, options["at"], options["json"])
        statuses = selectors.serialize_databases(databases or Database.objects.tracked())
        for database, status in zip(databases, statuses, strict=False):
            status["versions"] = [
                selectors.serialize_version(version)
                for version in selected_versions or database.versions.all()
            ]
        if options["json"]:
            return self._print_json(
                {"databases": statuses, "sees_all_processes": not usage.has_hidden_processes()}
            )
        if not statuses:
            return print("No database is tracked yet. `blastdepot sync NAME` installs one.", file=sys.stderr)
        header = ("NAME", "STATE", "VERSION", "RELEASED", "SEQUENCES", "SIZE", "TAXONOMY", "IN USE")
        self.print_table(header, [_build_database_row(status) for status in statuses])
        notes = [f"{status['name']}: {note}" for status in statuses for note in _build_notes(status)]
        notes += [usage.HIDDEN_PROCESSES_NOTE] * usage.has_hidden_processes()
        if notes:
            self.stdout.write(replace_control_characters("\n" + "\n".join(notes)))
        for status in statuses if names else ():
            self.stdout.write("")
            version_header = (
                f"VERSIONS OF {status['name']}",
                "STATE",
                "CREATED",
                "SEQUENCES",
                "SIZE",
                "TAXONOMY",
                "NOTES",
            )
            self.print_table(version_header, [_build_version_row(version) for version in status["versions"]])
        return None

    def _print_history(
        self,
        databases: list[Database],
        versions: list[Version],
        time_range: tuple[datetime, datetime],
        as_json: bool,
    ) -> None:
        periods = selectors.get_live_periods(*time_range)
        periods = periods.filter(version__database__in=databases) if databases else periods
        periods = periods.filter(version__in=versions) if versions else periods
        if as_json:
            entries = [
                {
                    "name": period.version.database.name,
                    "from": period.start,
                    "until": period.end,
                    "live": selectors.serialize_version(period.version),
                }
                for period in periods
            ]
            return self._print_json({"databases": entries})
        if not periods:
            return print("No version was live at that time.", file=sys.stderr)
        rows = [
            (
                version.database,
                version.label,
                format_timestamp(period.start),
                format_timestamp(period.end),
                version.upstream_date,
                f"{version.sequence_count:,}",
                version.state,
            )
            for period in periods
            for version in [period.version]
        ]
        return self.print_table(
            ("NAME", "VERSION", "LIVE FROM", "UNTIL", "RELEASED", "SEQUENCES", "NOW"), rows
        )

    def _print_json(self, data: dict[str, Any]) -> None:
        self.stdout.write(json.dumps(data, cls=DjangoJSONEncoder, indent=2))


def _build_database_row(status: dict[str, Any]) -> list[object]:
    live = status["live"]
    live_cells = [live["label"], live["upstream_date"], *build_content_cells(live)] if live else [""] * 5
    return [status["name"], status["state"], *live_cells, len(status["in_use"]) or ""]


def _build_version_row(version: dict[str, Any]) -> list[object]:
    flags = {
        "pinned": version["pinned"],
        "rolled back" if version["live_at"] else "rejected": version["rejected"],
        "corrupt": version["damage"],
        "held": version["hold_reason"] and version["state"] == Version.State.WAITING,
        "unverified": version["unverified"],
    }
    notes = ", ".join(flag for flag, is_set in flags.items() if is_set)
    return [
        version["label"],
        version["state"],
        format_timestamp(version["created_at"]),
        *build_content_cells(version),
        notes,
    ]


def _build_notes(status: dict[str, Any]) -> list[str]:
    job = status["job"] and Job.objects.filter(pk=status["job"]["id"]).first()
    name, live, waiting, withdrawn = (status[key] for key in ("name", "live", "waiting", "withdrawn"))
    notes = [
        live and live["damage"],
        withdrawn and f"version {withdrawn['label']} is corrupt, and was withdrawn: {withdrawn['damage']}",
        live and live["unverified"] and "adopted, and not compared with upstream (unverified).",
        status["pointer_pending"]
        and f"the store serves the previous version. Run `blastdepot install {name}`.",
        status["error"],
        job and f"{job.kind} is {job.state}. {format_progress(job)}".strip(),
        waiting and _describe_waiting(name, waiting),
        status["flat_folder_behind"] and "the flat copy is outdated.",
        *(
            f"{reader['who']} has been reading version {reader['version']} "
            f"since {format_timestamp(reader['since'])}."
            for reader in status["in_use"]
        ),
    ]
    return [note for note in notes if note]


def _describe_waiting(name: str, version: dict[str, Any]) -> str:
    if not version["hold_reason"]:
        return f"version {version['label']} is waiting to be installed."
    return (
        f"version {version['label']} is held for approval. {version['hold_reason']} "
        f"Run `blastdepot approve {name}` or `blastdepot reject {name}`."
    )
