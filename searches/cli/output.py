"""Writes a finished search's output, its provenance file and its summary."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from core.formatting import format_count, replace_control_characters
from core.streams import compute_sha256
from searches.cli.arguments import is_regular_output
from searches.engine.provenance import PROVENANCE_SUFFIX
lazy from merges.engine.output import whole_file


def publish_output(path: Path | None, write: Callable[[BinaryIO], None], provenance: dict[str, Any]) -> None:
    """Call `write` for the output at `path`, or for standard output if that is None."""
    provenance_path = Path(f"{path}{PROVENANCE_SUFFIX}") if is_regular_output(path) else None
    with _open_output(path) as output:
        write(output)
        if provenance_path:  # It describes the previous output.
            provenance_path.unlink(missing_ok=True)
    if path and provenance_path:
        with whole_file(provenance_path) as file:
            document = provenance | {"output": {"sha256": compute_sha256(path)}}
            file.write(json.dumps(document, indent=2).encode() + b"\n")
    _print_summary(provenance)


@contextmanager
def _open_output(path: Path | None) -> Iterator[BinaryIO]:
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with whole_file(path) as file:
            yield file


def _print_summary(provenance: dict[str, Any]) -> None:
    report, database, query_count = (
        provenance["report"],
        provenance["database"],
        provenance["queries"]["count"],
    )
    lines = [
        *report["warnings"],
        f"Searched version {database['version']} of {database['name']} with "
        f"{format_count(query_count, 'query', 'queries')}: "
        f"{format_count(report['shards'], 'shard')}, {format_count(report['batches'], 'batch', 'batches')}.",
    ]
    if report["queries_at_limit"]:
        lines.append(
            "A shard reached -max_target_seqs for "
            f"{format_count(report['queries_at_limit'], 'query', 'queries')}. "
            "Their hits are at least as good as those of an unsharded search, and can differ from them."
        )
    print(replace_control_characters("\n".join(lines)), file=sys.stderr)
