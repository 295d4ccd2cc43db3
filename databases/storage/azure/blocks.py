"""Block-by-block blob writes: uploads from this process, and server-side copies from a URL."""

import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from azure.storage.blob import BlobBlock, BlobClient

from core.concurrency import map_in_parallel
from core.formatting import format_size
from databases.storage.azure.account import translate_azure_errors
from databases.storage.azure.copies import ORIGIN_METADATA_KEY
from databases.storage.base import MissingFileError, StoreError, Writer

SlotAcquirer = Callable[[], AbstractContextManager[object]]
MAX_BLOCKS = 50_000
# Doubled for the second half of the blocks that a blob may have, which only a huge file reaches.
BLOCK_BYTES = 4 << 20
BLOCK_CONCURRENCY = 4
# The limit on a writer's buffer between `finish` and `commit`.
MAX_IDLE_BUFFER_BYTES = 256 << 10
FETCHED_BLOCK_BYTES = 128 << 20
# Limits the concurrent block uploads of a process, which bounds a worker's memory.
_upload_semaphore = threading.Semaphore(12)


class BlockWriter(Writer):
    """A block id contains the block's index and MD5, so only an identical staged block is reused."""

    def __init__(self, blob: BlobClient) -> None:
        self._blob = blob
        self._buffers: list[memoryview] = []
        self._remaining_capacity = BLOCK_BYTES
        self._block_futures: list[Future[str]] = []
        self._staged_sizes: dict[str, int] = {}
        self._error: BaseException | None = None
        self._executor = ThreadPoolExecutor(BLOCK_CONCURRENCY)

    def write(self, chunk: bytes) -> None:
        remainder = memoryview(chunk)
        while remainder:
            if not self._remaining_capacity:
                self._submit_block()
            buffer, remainder = remainder[: self._remaining_capacity], remainder[self._remaining_capacity :]
            self._buffers.append(buffer)
            self._remaining_capacity -= len(buffer)

    def finish(self) -> None:
        if sum(map(len, self._buffers)) > MAX_IDLE_BUFFER_BYTES:
            self._submit_block()

    def commit(self, sha256: str) -> None:
        metadata = {"sha256": sha256}
        with translate_azure_errors("write", self._blob.url):
            if self._block_futures:
                if self._buffers:
                    self._submit_block()
                block_ids = [future.result() for future in self._block_futures]
                self._blob.commit_block_list(list(map(BlobBlock, block_ids)), metadata=metadata)
            else:
                self._blob.upload_blob(
                    self._drain_buffers(), overwrite=True, metadata=metadata, validate_content=True
                )
        self.close()

    def discard(self) -> None:
        """Close only. Azure deletes uncommitted blocks at the blob's next commit, or after a week."""
        self.close()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        self._buffers = []

    def _drain_buffers(self) -> bytes:
        buffers, self._buffers = self._buffers, []
        self._remaining_capacity = BLOCK_BYTES * (1 if len(self._block_futures) + 1 < MAX_BLOCKS // 2 else 2)
        return b"".join(buffers)

    def _submit_block(self) -> None:
        if self._error:
            raise self._error
        if len(self._block_futures) == MAX_BLOCKS:
            limit = format_size(MAX_BLOCKS * BLOCK_BYTES * 1.5)
            raise StoreError(
                f"Cannot write {self._blob.blob_name}: it exceeds the blob size limit of {limit}."
            )
        if not self._block_futures:
            self._staged_sizes = _list_uncommitted_blocks(self._blob)
        _upload_semaphore.acquire()
        future = self._executor.submit(self._stage_block, len(self._block_futures), self._drain_buffers())
        future.add_done_callback(lambda _: _upload_semaphore.release())
        self._block_futures.append(future)

    def _stage_block(self, index: int, data: bytes) -> str:
        md5 = hashlib.md5(data, usedforsecurity=False)
        block_id = _format_block_id(index, md5.hexdigest())
        if self._staged_sizes.get(block_id) == len(data):
            return block_id
        try:
            with translate_azure_errors("write", self._blob.url):
                self._blob.stage_block(block_id, data, len(data), transactional_content_md5=md5.digest())
        except StoreError as error:
            self._error = error
            raise
        return block_id


@dataclass(frozen=True)
class CopySource:
    """A public file, pinned to one content by its ETag."""

    url: str
    size: int
    etag: str
    md5: str = ""

    @property
    def origin_id(self) -> str:
        return hashlib.sha256(f"{self.url} {self.size} {self.etag}".encode()).hexdigest()[:32]

    @property
    def is_md5_checked(self) -> bool:
        """Whether Azure verifies `md5`. It verifies each block, so the file must be a single block."""
        return bool(self.md5) and 0 < self.size <= FETCHED_BLOCK_BYTES


def fetch_blocks(
    blob: BlobClient, source: CopySource, on_progress: Callable[[int], None], acquire_slot: SlotAcquirer
) -> None:
    """Copy `source` to `blob` server-side. Each request to the source runs inside `acquire_slot()`."""
    offsets = range(0, source.size, FETCHED_BLOCK_BYTES)
    lengths = [min(FETCHED_BLOCK_BYTES, source.size - offset) for offset in offsets]
    block_ids = [_format_block_id(index, source.origin_id) for index in range(len(offsets))]
    staged_sizes = _list_uncommitted_blocks(blob)

    def stage_block(block: tuple[str, int, int]) -> None:
        block_id, offset, length = block
        if staged_sizes.get(block_id) != length:
            md5 = bytes.fromhex(source.md5) if source.is_md5_checked else None
            precondition_headers = {"x-ms-source-if-match": source.etag}
            with acquire_slot():
                blob.stage_block_from_url(
                    block_id, source.url, offset, length, md5, headers=precondition_headers
                )
        with progress_lock:
            on_progress(length)

    progress_lock = threading.Lock()
    with translate_azure_errors("complete the server-side copy to", blob.url):
        map_in_parallel(stage_block, zip(block_ids, offsets, lengths, strict=True), BLOCK_CONCURRENCY)
        actual_sizes = _list_uncommitted_blocks(blob)
        if [actual_sizes.get(block_id) for block_id in block_ids] != lengths:
            raise StoreError(
                f"The server-side copy to {blob.blob_name} did not stage all {source.size:,} bytes. "
                "Try again."
            )
        blob.commit_block_list(
            list(map(BlobBlock, block_ids)), metadata={ORIGIN_METADATA_KEY: source.origin_id}
        )


def _format_block_id(index: int, digest: str) -> str:
    return f"{index:05d}-{digest}"


def _list_uncommitted_blocks(blob: BlobClient) -> dict[str, int]:
    with suppress(MissingFileError), translate_azure_errors("write", blob.url):
        block_sizes = {block.id: block.size for block in blob.get_block_list("uncommitted")[1]}
        if all(len(block_id) == len(_format_block_id(0, "0" * 32)) for block_id in block_sizes):
            return block_sizes
        # If another tool left block ids of another length, Azure rejects new blocks until a rewrite.
        blob.upload_blob(b"", overwrite=True)
        blob.delete_blob()
    return {}
