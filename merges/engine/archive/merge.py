"""Merges BLAST archives (outfmt 11) query by query. Alignments are copied verbatim."""

import heapq
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import BinaryIO

from merges.engine.archive import request
from merges.engine.archive.reader import ArchiveReader, Query, Subject
from merges.engine.exceptions import MergeError
from merges.engine.task import MergeTask

MAX_SHARDS = 900  # All files are open at once.
_ORDINAL_PATTERN = re.compile(rb'(db "BL_ORD_ID",\s+tag id )(\d+)')
_SEARCH_SPACE_OPTION = "EffectiveSearchSpace"

QueryResult = tuple[Query, Iterator[Subject]]
# For each subject of one query in ranked order: its shard's index, its HSP count, and whether it was kept.
Ranking = list[tuple[int, int, bool]]


@dataclass(frozen=True)
class ArchiveLayout:
    """What a caller that ran the shards knows about them."""

    # The shard whose request is copied. Only a shard that was given the filter records it.
    template_index: int = 0
    # The ordinal of each shard's first sequence. If empty, they are read from the shards' databases.
    ordinal_offsets: Sequence[int] = ()
    on_query: Callable[[Ranking], None] = field(default=lambda ranking: None)


def merge_archives(task: MergeTask, output: BinaryIO, layout: ArchiveLayout | None = None) -> None:
    options = task.options
    if options.drop_columns or options.tie_order or options.ties != "blast":
        raise MergeError("--drop-columns, --ties and --tie-order cannot be used with BLAST archives.")
    if len(task.shards) > MAX_SHARDS:
        raise MergeError(
            f"a merge of BLAST archives takes up to {MAX_SHARDS} shards, not {len(task.shards):,}."
        )
    if len(task.shards) == 1 and options.expect_shards not in (None, 1):
        raise MergeError("concatenated BLAST archives cannot be merged. Give one file for each shard.")
    _ArchiveMerge(task, output, layout or ArchiveLayout()).merge_queries()


class _ArchiveMerge:
    """Shards can group the queries into archives differently. The output groups them as the template does."""

    def __init__(self, task: MergeTask, output: BinaryIO, layout: ArchiveLayout) -> None:
        self._task, self._report, self._output, self._layout = task, task.report, output, layout
        self._first_heads: dict[int, bytes] = {}
        self._shard_databases: list[str] = []
        self._full_database: str | None = None
        self._ordinal_offsets = layout.ordinal_offsets
        # The template's text that precedes the next alignment.
        self._pending_frames: list[bytes] = []
        self._separator = b""

    def merge_queries(self) -> None:
        with ExitStack() as stack:
            streams = [
                stack.enter_context(closing(self._iterate_queries(index)))
                for index in range(len(self._task.shards))
            ]
            while True:
                results = [next(stream, None) for stream in streams]
                if not self._shard_databases:
                    self._compare_requests()
                self._write_pending_frames()
                if not any(results):
                    return
                self._merge_query(self._require_same_query(results))

    def _iterate_queries(self, shard_index: int) -> Generator[QueryResult]:
        is_template = shard_index == self._layout.template_index
        for file in self._task.shards[shard_index].batches:
            with self._task.open_input(file) as input_reader:
                reader, is_first_archive = ArchiveReader(input_reader), True
                while head := reader.read_head():
                    self._first_heads.setdefault(shard_index, head)
                    if not is_first_archive and b'id {\n              local str "Query_1"\n' in head:
                        raise MergeError(
                            f"{file.name} contains several searches. Give each as a file of its own."
                        )
                    is_first_archive = False
                    if is_template:
                        self._pending_frames.append(head)
                    yield from reader.iterate_queries()
                    tail = reader.read_tail()
                    if is_template:
                        self._pending_frames.append(tail)

    def _compare_requests(self) -> None:
        shards, options = self._task.shards, self._task.options
        heads = [self._first_heads[index] for index in range(len(shards))]
        self._shard_databases = [
            request.get_database(shard.name, head) for shard, head in zip(shards, heads, strict=True)
        ]
        self._full_database = options.db or request.infer_database(self._shard_databases)
        first_options = request.get_options(heads[0])
        for shard, head in zip(shards, heads, strict=True):
            differences = {name for name, _ in request.get_options(head).items() ^ first_options.items()}
            if names := sorted(differences - {_SEARCH_SPACE_OPTION}):
                raise MergeError(
                    f"{shard.name} and {shards[0].name} were searched with different options: "
                    f"{', '.join(names)}."
                )
            if differences and options.rank_by != "score":
                raise MergeError(
                    f"{shard.name} and {shards[0].name} were searched with their own statistics, so their "
                    "e-values cannot be compared. Use `blastdepot search`, or merge with --rank-by score."
                )
        if options.max_target_seqs is None and "HitlistSize" in first_options:
            self._report.max_target_seqs = int(first_options["HitlistSize"].split()[-1])

    def _write_pending_frames(self) -> None:
        # BLAST accepts several databases, separated by spaces.
        database = self._full_database or " ".join(self._shard_databases)
        for text in self._pending_frames:
            self._output.write(request.replace_database(text, database))
            self._separator = b""
        self._pending_frames.clear()

    def _require_same_query(self, results: list[QueryResult | None]) -> list[Iterator[Subject]]:
        queries = [result and result[0] for result in results]
        for shard, query in zip(self._task.shards, queries, strict=True):
            if query != queries[0]:
                raise MergeError(
                    f"query {self._report.query_count + 1:,} differs between {self._task.shards[0].name} and "
                    f"{shard.name}, or is missing in one. Search every shard with the same queries."
                )
        return [result[1] for result in results if result]

    def _merge_query(self, subjects_by_shard: list[Iterator[Subject]]) -> None:
        report, ranks_by_score = self._report, self._task.options.rank_by == "score"
        ranking: Ranking = []
        subject_counts = [0] * len(subjects_by_shard)

        def iterate_ranked(shard_index: int) -> Iterator[tuple[tuple[float, int, int], Subject]]:
            for subject in subjects_by_shard[shard_index]:
                # On a tie, BLAST prefers the subject that is later in the database.
                yield (0 if ranks_by_score else subject.evalue, -subject.score, -shard_index), subject

        last_rank = None
        for key, subject in heapq.merge(
            *map(iterate_ranked, range(len(subjects_by_shard))), key=lambda item: item[0]
        ):
            shard_index, is_kept = -key[2], len(ranking) < report.max_target_seqs
            report.split_tie_count += len(ranking) == report.max_target_seqs and key[:2] == last_rank
            last_rank = key[:2]
            ranking.append((shard_index, subject.hsp_count, is_kept))
            subject_counts[shard_index] += 1
            counts = report.shards[shard_index]
            counts.input_subject_count += 1
            counts.input_row_count += subject.hsp_count
            if is_kept:
                counts.output_subject_count += 1
                counts.output_row_count += subject.hsp_count
                self._output.write(self._separator + self._rewrite_ordinals(subject, shard_index))
                self._separator = b","
        report.query_count += 1
        report.matched_query_count += bool(ranking)
        report.limited_query_count += max(subject_counts) >= report.max_target_seqs
        self._layout.on_query(ranking)

    def _rewrite_ordinals(self, subject: Subject, shard_index: int) -> bytes:
        """Without -parse_seqids, a subject's id is its ordinal, and each shard counts from 0."""
        if b'"BL_ORD_ID"' not in subject.id:
            return subject.text
        if not self._ordinal_offsets:
            if not self._full_database or len(set(self._shard_databases)) < len(self._shard_databases):
                raise MergeError(
                    "the subjects have ids gnl|BL_ORD_ID|n, which count from 0 in each shard. Give shards "
                    "with distinct names, in the order of their volumes, "
                    "and name the full database with --db."
                )
            self._ordinal_offsets = request.read_ordinal_offsets(self._first_heads[0], self._shard_databases)
        offset = self._ordinal_offsets[shard_index]
        return _ORDINAL_PATTERN.sub(lambda match: b"%b%d" % (match[1], int(match[2]) + offset), subject.text)
