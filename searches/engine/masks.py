"""Makes blast_formatter apply an archive's masks to the right queries.

An archive lists only the queries that have masked regions, but blast_formatter assigns the nth listed query's
masks to the nth query. So each other query gets a placeholder mask beyond its end.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from merges.engine.archive.reader import ALIGNMENTS_START, ARCHIVE_START, parse_queries, remove_spaces
from searches.engine.documents import copy_range, map_file
from searches.engine.exceptions import TaskError

PLACEHOLDER_POSITION = 2_000_000_000
# The formats that list a query's masks print the placeholder.
PRINTED_PLACEHOLDER_PATTERN = (
    rb'"query_masking": \[\s+\{\s+"from": %(position)d,[^\]]+\],\s+'
    rb"|<query-masking>\s+<Range>\s+<from>%(position)d<[^\0]+?</query-masking>\s+"
) % {b"position": PLACEHOLDER_POSITION}
_MASKS_START, _MASKS_END = b"\n    masks {", b"\n    }"
_MASK_PATTERN = re.compile(rb"\n {6}\{\n.*?\n {14}id (.*?)\n {12}\}.*?\n {6}\}", re.DOTALL)
_PLACEHOLDER = b'\n{ locations { packed-int { { from %d, to %d, id local str "unmasked_%d" } } }, frame %b }'


def add_placeholder_masks(archive: Path, output_path: Path) -> None:
    with map_file(archive) as text, output_path.open("wb") as output:
        offset = 0
        while (masks_start := text.find(_MASKS_START, offset)) >= 0:
            head = text[
                text.rfind(ARCHIVE_START, offset, masks_start) : text.rfind(
                    ALIGNMENTS_START, offset, masks_start
                )
            ]
            masks_start += len(_MASKS_START)
            copy_range(text, offset, masks_start, output)
            offset = text.find(_MASKS_END, masks_start)
            output.write(b",".join(_iterate_masks(head, text[masks_start:offset])))
        copy_range(text, offset, len(text), output)


def _iterate_masks(head: bytes, masks: bytes) -> Iterator[bytes]:
    indexes_by_id = {
        query_id: index for index, query in enumerate(parse_queries(head)) for query_id in query.ids
    }
    next_index = 0
    for mask in _MASK_PATTERN.finditer(masks):
        if (query_index := indexes_by_id.get(remove_spaces(mask[1]))) is None:
            raise TaskError("A BLAST archive has a mask of an unknown query.")
        frame = b"notset" if b"frame notset" in mask[0] else b"plus1"
        for index in range(next_index, query_index):
            yield _PLACEHOLDER % (PLACEHOLDER_POSITION, PLACEHOLDER_POSITION + 9, index, frame)
        yield mask[0]
        next_index = query_index + 1
