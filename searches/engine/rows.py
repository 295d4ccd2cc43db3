"""Merges tables that the shards formatted, in the exact order that their archives give."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import BinaryIO

from merges.engine.archive.merge import Ranking
from searches.engine.exceptions import TaskError

_HIT_COUNT_PATTERN = re.compile(rb"# \d+ hits found\n")


class RowMerger:
    """A table has one row for each HSP of its archive, in the same order."""

    def __init__(self, tables: Sequence[BinaryIO], has_comments: bool, output: BinaryIO) -> None:
        self._tables, self._has_comments, self._output = tables, has_comments, output
        self._query_count = 0

    def write_query(self, ranking: Ranking) -> None:
        self._query_count += 1
        if self._has_comments:
            # Only a shard with hits has the line "# Fields:".
            comments = max(map(_read_comments, self._tables), key=len)
            self._output.writelines(comments)
            self._output.write(
                b"# %d hits found\n" % sum(row_count for _, row_count, is_kept in ranking if is_kept)
            )
        for shard_index, row_count, is_kept in ranking:
            rows = list(islice(self._tables[shard_index], row_count))
            if len(rows) != row_count:
                raise TaskError("A shard's table has fewer rows than its archive.")
            self._output.writelines(rows if is_kept else ())

    def write_footer(self) -> None:
        if any(not line.startswith(b"# BLAST processed") for table in self._tables for line in table):
            raise TaskError("A shard's table has more rows than its archive.")
        if self._has_comments:
            self._output.write(b"# BLAST processed %d queries\n" % self._query_count)


def _read_comments(table: BinaryIO) -> list[bytes]:
    comments = []
    for line in table:
        if _HIT_COUNT_PATTERN.fullmatch(line):
            break
        if not line.startswith(b"# BLAST processed"):
            comments.append(line)
    return comments
