"""Formats 5 and 7 list every query in order, so for them `--query` checks only the query count."""

import re

from core.formatting import format_count
from merges.engine.exceptions import MergeError
from merges.engine.input_reader import iterate_text_blocks
from merges.engine.inputs import InputFile

_EMPTY_RECORD_PATTERN = re.compile(rb"\n>[^\n]*+(?=\s*+(?:>|\Z))")


def require_query_count(file: InputFile, result_query_count: int) -> None:
    """Raise MergeError unless the FASTA `file` has `result_query_count` records.

    BLAST may omit a record that has no sequence, and the first record needs no title.
    """
    record_count = empty_record_count = 0
    for block in iterate_text_blocks(file):
        lines = b"\n" + block.replace(b"\r", b"\n")
        record_count += not record_count and lines.lstrip()[:1].isalpha()
        record_count += lines.count(b"\n>")
        empty_record_count += len(_EMPTY_RECORD_PATTERN.findall(lines))
    if not record_count - empty_record_count <= result_query_count <= record_count:
        raise MergeError(
            f"{file.name} contains {format_count(record_count, 'sequence')}, "
            f"but the query count of the results is {result_query_count:,}. "
            "A batch is missing, or --query is not the FASTA file that was searched."
        )
