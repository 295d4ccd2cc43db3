"""The first hits of a result, as a small table."""

import html
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from core.formatting import replace_control_characters
from merges.engine.outfmt import ARCHIVE, COMMENTED, CSV_WITH_HEADER, XML, parse_outfmt

MAX_ROWS = 20
MAX_CELL_LENGTH = 80
_XML_COLUMNS = {
    "Iteration_query-def": "query",
    "Hit_id": "subject",
    "Hit_def": "title",
    "Hsp_bit-score": "bitscore",
    "Hsp_evalue": "evalue",
}


def build_preview(head: bytes, outfmt_spec: str, dropped_columns: Sequence[str]) -> dict[str, Any]:
    """Return the columns and first rows of `head`, the start of a result, which can end at any byte."""
    outfmt, text = parse_outfmt(outfmt_spec), head.decode(errors="replace")
    if outfmt.number == ARCHIVE:  # Only blast_formatter can resolve its subjects.
        return {}
    if outfmt.number == XML:
        columns, rows = list(_XML_COLUMNS.values()), _extract_xml_rows(text)
    else:
        columns = [name for name in outfmt.columns if name not in dropped_columns]
        lines = text.split("\n")[outfmt.number == CSV_WITH_HEADER : -1]
        data_lines = (line for line in lines if not (outfmt.number == COMMENTED and line.startswith("#")))
        rows = [line.split(outfmt.delimiter) for line in islice(data_lines, MAX_ROWS)]
        if any(len(row) != len(columns) for row in rows):  # A title contains the delimiter.
            return {"columns": [outfmt.delimiter.join(columns)], "rows": _join_cells(rows, outfmt.delimiter)}
    return {
        "columns": columns,
        "rows": [[_truncate_cell(cell, MAX_CELL_LENGTH) for cell in row] for row in rows],
    }


def _join_cells(rows: list[list[str]], delimiter: str) -> list[list[str]]:
    return [[_truncate_cell(delimiter.join(row), 4 * MAX_CELL_LENGTH)] for row in rows]


def _extract_xml_rows(text: str) -> list[list[str]]:
    latest_values, rows = dict.fromkeys(_XML_COLUMNS, ""), []
    for tag, value in re.findall(f"<({'|'.join(_XML_COLUMNS)})(?:>([^<]*)<| ?/>)", text):
        latest_values[tag] = html.unescape(value)
        if tag == "Hsp_evalue":
            rows.append(list(latest_values.values()))
    return rows[:MAX_ROWS]


def _truncate_cell(cell: str, max_length: int) -> str:
    return replace_control_characters(cell if len(cell) <= max_length else cell[: max_length - 1] + "…")
