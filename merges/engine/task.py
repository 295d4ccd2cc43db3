"""The state of a running merge, shared by the table and XML implementations."""

from collections.abc import Callable, Sequence
from contextlib import closing

from merges.engine.formats import reject_unsupported_format
from merges.engine.input_reader import InputReader
from merges.engine.inputs import InputFile, Shard, validate_shards
from merges.engine.options import MergeOptions
from merges.engine.report import MergeReport, ShardCounts
from merges.engine.tie_order import TieOrder

ProgressCallback = Callable[[int, int], None]


class MergeTask:
    """A single input can hold concatenated shards. The format's merge then checks `expect_shards`."""

    def __init__(self, shards: Sequence[Shard], options: MergeOptions, on_progress: ProgressCallback) -> None:
        self.shards, self.options, self._on_progress = shards, options, on_progress
        tie_rule = "tie-order" if options.tie_order else options.ties
        self.report = MergeReport(
            options.subject_limit, options.rank_by, tie_rule, [ShardCounts(shard.name) for shard in shards]
        )
        self.report.add_warnings(*validate_shards(shards, options.expect_shards), *options.get_warnings())
        self.tie_order = TieOrder(options)
        self._total_bytes = sum(file.size for shard in shards for file in shard.batches)
        self._bytes_read = 0
        self._peeked_reader: InputReader | None = None

    def peek_head(self) -> bytes:
        """Return the first bytes of the first input, which stays open for `open_input`."""
        self._peeked_reader = self._peeked_reader or InputReader(
            self.shards[0].batches[0], self.report_progress
        )
        reject_unsupported_format(self._peeked_reader.name, self._peeked_reader.head)
        return self._peeked_reader.head

    def open_input(self, file: InputFile) -> closing[InputReader]:
        """Open `file`. Its reads call `on_progress`, which can raise any exception to cancel the merge."""
        if self._peeked_reader and file is self.shards[0].batches[0]:
            reader, self._peeked_reader = self._peeked_reader, None
            return closing(reader)
        reader = InputReader(file, self.report_progress)
        try:
            reject_unsupported_format(reader.name, reader.head)
        except BaseException:
            reader.close()
            raise
        return closing(reader)

    def report_progress(self, byte_count: int = 0) -> None:
        self._bytes_read += byte_count
        self._on_progress(min(self._bytes_read, self._total_bytes), self._total_bytes)

    def close(self) -> None:
        if self._peeked_reader:
            self._peeked_reader.close()
