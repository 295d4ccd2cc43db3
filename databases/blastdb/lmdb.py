"""Key lookups in an LMDB file through ranged reads, so that a blob of many gigabytes is never downloaded."""

import struct
from bisect import bisect_right
from functools import cache
from typing import NamedTuple

from databases.blastdb.exceptions import CorruptDatabaseError, build_corruption_error
from databases.blastdb.index import RangeReader

PAGE_HEADER = struct.Struct("<Q2xHH2x")  # Page number, flags, end of the node offsets.
NODE_HEADER = struct.Struct("<IHH")  # Value size or child page, flags, key size.
META = struct.Struct("<40xI44x48s8xQ")  # Page size, main table record, transaction id.
TABLE = struct.Struct("<4xHH32xQ")  # Flags, depth, root page.
BRANCH_PAGE, LEAF_PAGE = 0x01, 0x02
HAS_DUPLICATES = 0x04
INTEGER_KEYS = 0x08
MAX_DEPTH = 32


class Node(NamedTuple):
    key: bytes
    flags: int
    value: bytes
    child_page: int


class LmdbFile:
    def __init__(self, name: str, size: int, read_range: RangeReader) -> None:
        self._name, self._size, self._read_range = name, size, read_range
        self._read_nodes = cache(self._parse_page)
        first_meta = META.unpack(self._read_exactly(0, META.size))
        self._page_size = first_meta[0]
        if not 512 <= self._page_size <= 1 << 16:
            raise self._build_corruption_error()
        second_meta = META.unpack(self._read_exactly(self._page_size, META.size))
        self._main_table = max(first_meta, second_meta, key=lambda meta: meta[2])[1]

    def has_table(self, table: str) -> bool:
        return self._find_node(self._main_table, table.encode()) is not None

    def find_entry(self, table: str, key: bytes) -> Node | None:
        record = self._find_node(self._main_table, table.encode())
        return record and self._find_node(record.value, key)

    def _find_node(self, table_record: bytes, key: bytes) -> Node | None:
        if len(table_record) != TABLE.size:
            raise self._build_corruption_error()
        flags, depth, page_number = TABLE.unpack(table_record)
        if not depth:
            return None
        step = -1 if flags & INTEGER_KEYS else 1  # Integer keys are little-endian.
        for _ in range(MAX_DEPTH):
            is_leaf, nodes = self._read_nodes(page_number)
            # A branch's first key is implicit, and lower than any other.
            node = nodes[bisect_right(nodes, key[::step], lo=1, key=lambda node: node.key[::step]) - 1]
            if is_leaf:
                return node if node.key == key else None
            page_number = node.child_page
        raise self._build_corruption_error()

    def _parse_page(self, page_number: int) -> tuple[bool, list[Node]]:
        page = self._read_exactly(page_number * self._page_size, self._page_size)
        stored_page_number, page_flags, offsets_end = PAGE_HEADER.unpack_from(page)
        nodes = []
        try:
            for (offset,) in struct.iter_unpack("<H", page[PAGE_HEADER.size : offsets_end]):
                size, flags, key_size = NODE_HEADER.unpack_from(page, offset)
                key_start = offset + NODE_HEADER.size
                key_end = key_start + key_size
                value = page[key_end : key_end + size] if page_flags & LEAF_PAGE else b""
                nodes.append(Node(page[key_start:key_end], flags, value, size | flags << 32))
        except struct.error:
            raise self._build_corruption_error() from None
        if stored_page_number != page_number or not page_flags & (BRANCH_PAGE | LEAF_PAGE) or not nodes:
            raise self._build_corruption_error()
        return bool(page_flags & LEAF_PAGE), nodes

    def _read_exactly(self, offset: int, length: int) -> bytes:
        if offset + length > self._size:
            raise self._build_corruption_error()
        return self._read_range(self._name, offset, length)

    def _build_corruption_error(self) -> CorruptDatabaseError:
        return build_corruption_error(self._name, "is truncated, or is not a valid LMDB file")
