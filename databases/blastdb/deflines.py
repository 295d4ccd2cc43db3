"""Reads the sequence ids from a volume's header record, which is a Blast-def-line-set in ASN.1 BER."""

from collections.abc import Iterator

CONSTRUCTED = 0x20
INDEFINITE_LENGTH = 0x80
INTEGER, VISIBLE_STRING = 0x02, 0x1A
SEQUENCE, FIELD = 0x30, 0xA0
MAX_DEPTH = 12
# The tags from the record's root to a Seq-id of its first definition line.
SEQ_ID_PATH = (SEQUENCE, SEQUENCE, FIELD + 1, SEQUENCE)
TEXT_ID_TYPES = (4, 5, 6, 7, 9, 12, 13, 15, 16, 17, 18, 19)
# For each type of Seq-id, the tag path of the field that BLAST's lookup key contains.
KEY_PATHS = {
    *((FIELD, FIELD + choice) for choice in (0, 1)),  # local
    *((FIELD + 10, SEQUENCE, FIELD + 1, FIELD + choice) for choice in (0, 1)),  # general: the tag
    (FIELD + 14, SEQUENCE, FIELD),  # pdb: the molecule
    *((FIELD + id_type, SEQUENCE, FIELD + field) for id_type in TEXT_ID_TYPES for field in (0, 1)),
}


def parse_id_keys(record: bytes) -> list[str]:
    """Return the accessions, names and tags in `record`, which may be only the start of a record."""
    keys = []
    for path, tag, value in _iterate_primitives(record):
        if path[: len(SEQ_ID_PATH)] == SEQ_ID_PATH and path[len(SEQ_ID_PATH) :] in KEY_PATHS:
            if tag == VISIBLE_STRING:
                keys.append(value.decode("latin-1").strip())
            elif tag == INTEGER and len(value) <= 8:
                keys.append(str(int.from_bytes(value, signed=True)))
    return [key for key in keys if key]


def _iterate_primitives(record: bytes) -> Iterator[tuple[tuple[int, ...], int, bytes]]:
    """Yield the tag path, tag and value of each primitive in `record`.

    NCBI's encoder gives every constructed value an indefinite length. Any other length ends the iteration.
    """
    path: tuple[int, ...] = ()
    offset = 0
    while offset + 2 <= len(record) and len(path) <= MAX_DEPTH:
        tag, length = record[offset : offset + 2]
        offset += 2
        if tag & CONSTRUCTED:
            if length != INDEFINITE_LENGTH:
                return
            path = (*path, tag)
        elif tag == 0:
            path = path[:-1]
        else:
            if length > INDEFINITE_LENGTH:
                length_end = offset + length - INDEFINITE_LENGTH
                length, offset = int.from_bytes(record[offset:length_end]), length_end
            if offset + length > len(record):
                return
            yield path, tag, record[offset : offset + length]
            offset += length
