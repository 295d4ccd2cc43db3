"""Format 7: checks that every file is complete and that every shard lists the same queries."""

from collections import defaultdict
from itertools import accumulate, pairwise

import numpy as np

from merges.engine.exceptions import quote_text
from merges.engine.inputs import require_shard_count
from merges.engine.tables.arrays import Array
from merges.engine.tables.byte_store import ByteStore
from merges.engine.tables.comments import QUERY_BLOCK_DTYPE
from merges.engine.tables.index import BatchIndex, QueryRuns
from merges.engine.tables.scan import ScannedChunk

_SAME_QUERIES_HINT = "Every shard must be searched with the same queries."


class CommentedQueryIndexer:
    """Matches queries by position, so two queries can have the same name."""

    def __init__(self, text_store: ByteStore, is_single_input: bool) -> None:
        self._text_store, self._is_single_input = text_store, is_single_input
        self._first_shard_blocks: Array | None = None
        self._shard_count = 0
        self._positions: list[Array] = []
        # In query runs. For a single input, one size for each batch of each shard.
        self._shard_sizes: list[int] = []
        self._begin_file()

    def add_chunk(self, scanned_chunk: ScannedChunk) -> None:
        blocks, first_rows = scanned_chunk.comments.blocks, scanned_chunk.comments.first_rows
        if leading_row_count := int(first_rows[0]) if len(blocks) else scanned_chunk.row_count:
            if not self._blocks:
                raise self._text_store.create_error(
                    scanned_chunk.subject_runs["address"][0], "no '# Query:' line is above this row."
                )
            self._blocks[-1]["row_count"][-1] += leading_row_count
        block_indices = (
            self._block_count - 1 + np.searchsorted(first_rows, scanned_chunk.query_run_first_rows, "right")
        )
        self._block_indices.append(block_indices.astype(np.int32))
        self._blocks += [blocks] if len(blocks) else []
        self._block_count += len(blocks)
        self._footers += scanned_chunk.comments.footers
        self._last_line_address = (
            scanned_chunk.chunk.address + len(scanned_chunk.chunk.text.rstrip(b"\0 \t\n")) - 1
        )
        if len(scanned_chunk.subject_runs):
            self._last_run_address = int(scanned_chunk.subject_runs["address"][-1])

    def end_file(self) -> None:
        blocks = np.concatenate([np.empty(0, QUERY_BLOCK_DTYPE), *self._blocks])
        block_indices = np.concatenate(self._block_indices)
        ends = self._validate_sections(blocks)
        if not self._is_single_input:  # Then the sections are batches of queries.
            ends = ends[-1:]
        sections = [blocks[start:end] for start, end in pairwise([0, *ends])]
        for (start, end), position in zip(
            pairwise([0, *ends]), self._get_section_positions(sections), strict=True
        ):
            first_run, end_run = np.searchsorted(block_indices, [start, end])
            self._positions.append(block_indices[first_run:end_run] + np.int32(position - start))
            self._shard_sizes.append(int(end_run - first_run))
        self._begin_file()

    def build_index(self, query_runs: QueryRuns, expected_shard_count: int | None) -> BatchIndex:
        assert self._first_shard_blocks is not None
        require_shard_count(self._shard_count, expected_shard_count)
        query_runs.shard_bounds = np.cumsum([0, *self._shard_sizes])
        return BatchIndex(
            query_runs,
            np.concatenate(self._positions),
            len(self._first_shard_blocks),
            self._first_shard_blocks,
        )

    def _get_section_positions(self, sections: list[Array]) -> list[int]:
        """Return the output position of each section's first query. Equal query lists mean shards."""
        batches: dict[bytes, list[Array]] = defaultdict(list)
        for section in sections:
            batches[section["title_hash"].tobytes()].append(section)
        first_batch, *other_batches = batches.values()
        for batch in other_batches:
            # Batches cannot share a query.
            if np.isin(batch[0]["title_hash"], first_batch[0]["title_hash"]).any():
                self._require_same_queries(first_batch[0])
                self._require_same_queries(batch[0])
            if list(map(self._get_database, batch)) != list(map(self._get_database, first_batch)):
                raise self._text_store.create_error(
                    max(batch[0], first_batch[0], key=lambda section: len(section) > 0)["address"][0],
                    "these queries were not searched in the same shards as the others. "
                    f"A result is missing, or the queries differ. {_SAME_QUERIES_HINT}",
                )
        self._require_same_queries(np.concatenate([batch[0] for batch in batches.values()]))
        self._shard_count += len(first_batch)
        positions = dict(
            zip(batches, accumulate((len(batch[0]) for batch in batches.values()), initial=0), strict=False)
        )
        return [positions[section["title_hash"].tobytes()] for section in sections]

    def _begin_file(self) -> None:
        self._blocks: list[Array] = []
        self._block_indices: list[Array] = []  # For each query run.
        self._footers: list[tuple[int, int]] = []
        self._block_count, self._last_run_address, self._last_line_address = 0, -1, 0

    def _validate_sections(self, blocks: Array) -> list[int]:
        """Validate the declared counts, and return the number of blocks above each footer line."""
        last_address = max([self._last_run_address, *blocks["address"][-1:].tolist()])
        if not self._footers or self._footers[-1][0] < last_address:
            message = (
                "the file is truncated: it does not end with '# BLAST processed N queries'. Search again."
            )
            raise self._text_store.create_error(self._last_line_address, message)
        for block in blocks[np.maximum(blocks["declared_count"], 0) != blocks["row_count"]][:1]:
            declaration = (
                "no '# N hits found' line"
                if block["declared_count"] < 0
                else f"'# {block['declared_count']} hits found'"
            )
            message = (
                f"{self._describe_query(block)} has {declaration}, but its row count is {block['row_count']}."
            )
            raise self._text_store.create_error(
                block["address"], f"{message} The file is corrupt or was filtered."
            )
        ends: list[int] = np.searchsorted(
            blocks["address"], [address for address, _ in self._footers]
        ).tolist()
        for (address, declared_count), start, end in zip(self._footers, [0, *ends], ends, strict=False):
            if declared_count != end - start:
                message = (
                    f"BLAST processed {declared_count} queries, but {end - start} are listed above this line."
                )
                raise self._text_store.create_error(
                    address, f"{message} The file is corrupt, or a part of it is truncated."
                )
        return ends

    def _require_same_queries(self, blocks: Array) -> None:
        first_blocks = self._first_shard_blocks = (
            blocks if self._first_shard_blocks is None else self._first_shard_blocks
        )
        common_count = min(len(first_blocks), len(blocks))
        for index in np.flatnonzero(
            first_blocks["title_hash"][:common_count] != blocks["title_hash"][:common_count]
        )[:1]:
            first_location = self._text_store.describe_location(int(first_blocks["address"][index]))
            message = (
                f"found {self._describe_query(blocks[index])}, but {first_location} has "
                f"{self._describe_query(first_blocks[index])}. {_SAME_QUERIES_HINT}"
            )
            raise self._text_store.create_error(blocks["address"][index], message)
        if len(first_blocks) != len(blocks):
            extra_block = max(first_blocks, blocks, key=len)[common_count]
            shorter_shard = (
                "the first shard"
                if len(first_blocks) == common_count
                else self._text_store.describe_location(self._last_line_address)
            )
            message = (
                f"{self._describe_query(extra_block)} is missing at the end of {shorter_shard}. "
                f"{_SAME_QUERIES_HINT}"
            )
            raise self._text_store.create_error(extra_block["address"], message)

    def _describe_query(self, block: np.void) -> str:
        return f"query {quote_text(self._read_comment(block, b'# Query:'))}"

    def _get_database(self, section: Array) -> bytes | None:
        return self._read_comment(section[0], b"# Database:") if len(section) else None

    def _read_comment(self, block: np.void, prefix: bytes) -> bytes:
        header = b"".join(
            self._text_store.iterate_blocks(int(block["address"]), int(block["address"] + block["size"]))
        )
        return header.partition(prefix)[2].partition(b"\n")[0].strip()
