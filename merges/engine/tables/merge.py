"""Runs both passes over each batch, and fills in the report."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from typing import BinaryIO

import numpy as np

from merges.engine.exceptions import MergeError, quote_text
from merges.engine.outfmt import CSV_WITH_HEADER
from merges.engine.tables.arrays import partition_by_weight
from merges.engine.tables.byte_store import ByteStore
from merges.engine.tables.first_pass import FirstPass
from merges.engine.tables.index import BatchIndex
from merges.engine.tables.named_queries import NO_QUERY_COLUMN_HINT
from merges.engine.tables.ranking import RankedWindow, Ranker
from merges.engine.tables.rendering import Page, PageRenderer, get_output_columns
from merges.engine.tables.threads import THREAD_COUNT, map_in_order
from merges.engine.task import MergeTask
from merges.engine.xml.ordinals import PER_SHARD_IDS_WARNING

WINDOW_SIZE = 1 << 16  # In subject runs.
_MALLOC_WARMUP_BYTES = 16 << 20
_ANOMALY_WARNINGS = {
    "inversion": "this hit ranks above the one before it, which is not BLAST's order, so such hits were "
    "sorted. If two queries share this name, the merge has mixed them.",
    "scattered": "this subject also has earlier, non-adjacent rows. "
    "They were grouped, and count as one subject.",
    "duplicate": "this subject is in an earlier shard too, and is kept from both. Do the shards overlap?",
    "cutoff": "the limit applies here among equal printed e-values, and drops a higher score than it keeps. "
    "A table does not show their true order: raise --max-target-seqs, or search with -outfmt 5.",
}


def merge_tables(task: MergeTask, output: BinaryIO) -> None:
    # After a block of this size is freed, glibc reuses smaller blocks instead of calling mmap for each.
    np.empty(_MALLOC_WARMUP_BYTES, np.uint8)
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        _TableMerge(task, executor, output).run()


class _TableMerge:
    def __init__(self, task: MergeTask, executor: Executor, output: BinaryIO) -> None:
        self._task, self._executor, self._output = task, executor, output
        self._options, self._report = task.options, task.report
        self._first_pass = FirstPass(task, executor)
        self._layout = self._first_pass.layout
        self._unreported_anomalies = dict(_ANOMALY_WARNINGS)
        self._has_written_header = False

    def run(self) -> None:
        if self._layout.is_resolved:
            get_output_columns(self._layout.outfmt, self._options.drop_columns)
        for batch_index in range(len(self._task.shards[0].batches)):
            with (
                closing(ByteStore(self._options.temp_dir)) as text_store,
                closing(ByteStore(self._options.temp_dir)) as run_store,
            ):
                self._write_batch(self._first_pass.index_batch(batch_index, text_store, run_store))
                text_store.require_unchanged()
        if self._layout.is_commented:
            self._output.write(b"# BLAST processed %d queries\n" % self._report.query_count)
        self._finalize_report()

    def _write_batch(self, index: BatchIndex) -> None:
        outfmt = self._layout.outfmt
        output_columns = get_output_columns(
            outfmt, self._options.drop_columns if self._layout.is_resolved else ()
        )
        if outfmt.number == CSV_WITH_HEADER and not self._has_written_header:
            self._output.write(
                outfmt.delimiter.join(outfmt.columns[column] for column in output_columns).encode() + b"\n"
            )
            self._has_written_header = True
        if self._is_single_query() and index.query_count and self._report.query_count:
            raise index.query_runs.create_error(
                0, f"a second batch has hits, so there are several queries. {NO_QUERY_COLUMN_HINT}."
            )
        self._report.query_count += index.query_count
        renderer = PageRenderer(index, self._layout, output_columns, self._first_pass.has_blank_lines)
        for text in map_in_order(self._executor, renderer.render_page, self._iterate_pages(index, renderer)):
            self._output.write(text)
            self._task.report_progress()

    def _iterate_pages(self, index: BatchIndex, renderer: PageRenderer) -> Iterator[Page]:
        is_single_input = self._first_pass.is_single_input
        has_per_shard_ids = self._first_pass.has_per_shard_ids
        ranker = Ranker(
            self._options,
            self._layout.outfmt,
            self._task.tie_order,
            index.query_runs.text_store,
            is_single_input,
            has_per_shard_ids,
        )
        windows = partition_by_weight(
            index.subject_run_counts + (0 if index.blocks is None else 2), WINDOW_SIZE
        )
        max_inversion_count = 0
        for ranked_window in map_in_order(
            self._executor, lambda span: ranker.rank_window(index.load_window(*span)), windows
        ):
            self._task.report_progress()
            self._add_counts(ranked_window)
            self._check_anomalies(ranked_window, index.query_runs.text_store)
            max_inversion_count = max(max_inversion_count, ranked_window.max_inversion_count)
            yield from renderer.iterate_pages(ranked_window)
        if self._first_pass.is_single_input and not self._layout.is_commented:
            self._require_shard_count(len(index.query_runs.shard_bounds) - 1, max_inversion_count)

    def _is_single_query(self) -> bool:
        return self._layout.outfmt.query_column is None and not self._layout.is_commented

    def _add_counts(self, ranked_window: RankedWindow) -> None:
        for name, count in ranked_window.counts.items():
            setattr(self._report, name, getattr(self._report, name) + count)
        for name, counts in ranked_window.shard_counts.items():
            for shard_index, count in enumerate(counts.tolist()):
                shard = self._report.shards[0 if self._first_pass.is_single_input else shard_index]
                setattr(shard, name, getattr(shard, name) + int(count))

    def _check_anomalies(self, ranked_window: RankedWindow, text_store: ByteStore) -> None:
        anomalies = dict(ranked_window.anomaly_addresses)
        if self._first_pass.has_per_shard_ids:
            anomalies.pop("duplicate", None)
        if self._first_pass.is_single_input and not self._layout.is_commented:
            # An inversion starts the next shard or, if there is no query column, possibly the next query.
            matches_shard_count = self._options.expect_shards == ranked_window.max_inversion_count + 1
            if matches_shard_count or not self._is_single_query():
                anomalies.pop("inversion", None)
        if self._is_single_query() and (order_anomalies := anomalies.keys() & {"inversion", "scattered"}):
            message = f"the ranking restarts here, so there is more than one query. {NO_QUERY_COLUMN_HINT}."
            raise text_store.create_error(min(anomalies[name] for name in order_anomalies), message)
        for name in sorted(anomalies.keys() & self._unreported_anomalies):
            self._report.add_warnings(
                f"{text_store.describe_location(anomalies[name])}: {self._unreported_anomalies.pop(name)}"
            )

    def _require_shard_count(self, restart_count: int, max_inversion_count: int) -> None:
        expected_count = self._options.expect_shards
        actual_count = max(restart_count, max_inversion_count + 1)
        if expected_count not in (None, actual_count):
            raise MergeError(
                f"expected {expected_count} shards but found {actual_count} in {self._task.shards[0].name}. "
                "A shard without hits cannot be detected in a concatenated table, so pass separate files."
            )

    def _finalize_report(self) -> None:
        report, outfmt = self._report, self._layout.outfmt
        report.format_number = outfmt.number
        if not self._layout.is_resolved:
            return
        report.outfmt, report.resolved_columns = str(outfmt), outfmt.resolved_columns
        report.add_warnings(
            *(
                f"{quote_text(word)} in the outfmt is not a column; BLAST ignores it."
                for word in outfmt.ignored_words
            )
        )
        if self._first_pass.has_per_shard_ids and self._first_pass.has_multiple_shards:
            report.add_warnings(PER_SHARD_IDS_WARNING)
        if self._is_single_query():
            report.add_warnings("there is no query column, so all rows were merged as the hits of one query.")
        if outfmt.subject_column is None:
            report.limit_unit, report.tie_rule = "rows", "blast"
            tie_order_note = " The tie-order options are ignored." if self._task.tie_order.is_active else ""
            report.add_warnings(
                f"there is no subject column, so the limit counts rows, not subjects.{tie_order_note}"
            )
        else:
            report.add_warnings(*self._task.tie_order.get_warnings())
