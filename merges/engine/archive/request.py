"""Reads and rewrites the request at the start of an archive: its database and its options."""

import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from databases.blastdb.alias import parse_alias
from databases.blastdb.index import MAX_TITLE_BYTES, read_header
from merges.engine.exceptions import MergeError

LINE_WIDTH = 78
_DATABASE_PATTERN = re.compile(rb'\n      subject database "((?:[^"]|"")*+)"')
_OPTION_PATTERN = re.compile(rb'\n {10}name "(\w+)",\n {10}value (.*?)\n {8}\}', re.DOTALL)
_SHARD_PATH_PATTERN = re.compile(r"(.*)/shards/\d+/(.+)_shard_\d+")
_PROTEIN_DATABASE_PATTERN = re.compile(rb'\n      program "blast[px]"')


def get_database(name: str, head: bytes) -> str:
    if not (match := _DATABASE_PATTERN.search(head)):
        raise MergeError(f"{name} is not the archive of a database search.")
    return match[1].replace(b"\n", b"").replace(b'""', b'"').decode(errors="surrogateescape")


def get_options(head: bytes) -> dict[str, bytes]:
    """Return the algorithm's options. They include the search space of the first query."""
    options_text = head.rpartition(b"\n      algorithm-options {")[2].partition(b"\n      }")[0]
    return {name.decode(): value for name, value in _OPTION_PATTERN.findall(options_text)}


def replace_database(head: bytes, database: str) -> bytes:
    line = b'      subject database "%b' % database.replace('"', '""').encode(errors="surrogateescape")
    lines = [line[start : start + LINE_WIDTH] for start in range(0, len(line), LINE_WIDTH)]
    return _DATABASE_PATTERN.sub(lambda _: b"\n" + b"\n".join(lines) + b'"', head, 1)


def infer_database(shard_databases: Sequence[str]) -> str | None:
    """Return the full database, if the shards are ours or all have one name."""
    databases = {_SHARD_PATH_PATTERN.sub(r"\1/\2", database) for database in shard_databases}
    return databases.pop() if len(databases) == 1 else None


def read_ordinal_offsets(head: bytes, shard_databases: Sequence[str]) -> list[int]:
    """Return the ordinal in the full database of each shard's first sequence, from the shards' indexes."""
    type_letter = "p" if _PROTEIN_DATABASE_PATTERN.search(head) else "n"
    try:
        counts = [_count_sequences(Path(database), type_letter) for database in shard_databases[:-1]]
    except OSError as error:
        raise MergeError(
            "the subjects have ids gnl|BL_ORD_ID|n, which count from 0 in each shard, so the merge must read "
            f"the shards' sizes: {error.filename}: {error.strerror}. Merge where the shards were searched."
        ) from None
    return [0, *accumulate(counts)]


def _count_sequences(database: Path, type_letter: str) -> int:
    alias_path = Path(f"{database}.{type_letter}al")
    names = (
        parse_alias(alias_path.name, alias_path.read_bytes()).dblist
        if alias_path.exists()
        else [database.name]
    )
    sequence_count = 0
    for name in names:
        with (database.parent / f"{name}.{type_letter}in").open("rb") as file:
            sequence_count += read_header(file.name, file.read(MAX_TITLE_BYTES)).sequence_count
    return sequence_count
