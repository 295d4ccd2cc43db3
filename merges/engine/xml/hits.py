"""One query's hits from all shards, in bounded memory."""

import html
import os
import tempfile
from collections.abc import Iterator
from typing import IO

from merges.engine.task import MergeTask
from merges.engine.tie_order import UNLISTED_RANK
from merges.engine.xml.ordinals import OrdinalMapper
from merges.engine.xml.reader import Match, XmlReader

MAX_MEMORY_BYTES = 24 << 20
ZERO_EVALUE = 1e-180  # BLAST treats all lower e-values as equal.
_SHARD_STRIDE = 1 << 40
_SPILL_STRIDE = 1 << 32

# The sort key, as in BLAST: e-value, -score, tie key, and a position that puts later shards first.
# It is followed by -bit score, HSP count, and the text or a reference into the spill file.
Hit = tuple[float, float, tuple[int, bytes] | tuple[()], int, float, int, bytes | int]


def _get_score_key(hit: Hit) -> tuple[object, ...]:
    return hit[4], hit[1], hit[2], hit[3]


class HitBuffer:
    """Retains the best hits by e-value and by score: the statistics that select the key follow the hits."""

    def __init__(self, task: MergeTask) -> None:
        self._task = task
        self._subject_limit = task.options.subject_limit
        self._tie_order = task.tie_order if task.tie_order.is_active else None
        self._hits: list[Hit] = []
        self._spilled_count = 0
        self._memory_bytes = 0
        self._spill_file: IO[bytes] | None = None

    def read_shard(self, reader: XmlReader, shard_index: int) -> bytes:
        """Add one shard's hits for the current query. Return the text of the first hit, or b"" if none."""
        counts, tie_order, hits = self._task.report.shards[shard_index], self._tie_order, self._hits
        position = start_position = -shard_index * _SHARD_STRIDE
        first_hit, last_evalue, last_score = b"", 0.0, 0.0
        for hit, text, evalue, bit_score, score, hsp_count in reader.iterate_hits():
            if evalue < ZERO_EVALUE:
                evalue = 0.0
            elif evalue == last_evalue and score > last_score:
                score = last_score  # The shard ranked it lower by unrounded e-value, so keep that order.
            first_hit, last_evalue, last_score = first_hit or text, evalue, score
            position += 1
            counts.input_row_count += hsp_count
            tie_key = tie_order.get_sort_key(_get_subject_name(hit)) if tie_order else ()
            if tie_order and tie_order.is_strict and tie_key[:1] == (UNLISTED_RANK,):
                self._task.report.unlisted_subject_count += 1
                continue
            hits.append((evalue, -score, tie_key, position, -bit_score, hsp_count, text))
            self._memory_bytes += len(text)
            if self._memory_bytes > MAX_MEMORY_BYTES:
                self._spill_hits()
        counts.input_subject_count += position - start_position
        return first_hit

    def __bool__(self) -> bool:
        return bool(self._hits)

    def pop_best_hits(self, by_score: bool, ordinals: OrdinalMapper) -> Iterator[bytes]:
        """Yield the retained hits, renumbered, and clear the buffer."""
        hits, report = self._hits, self._task.report
        hits.sort(key=_get_score_key if by_score else None)
        if len(hits) > self._subject_limit:
            last_kept, first_dropped = hits[self._subject_limit - 1 : self._subject_limit + 1]
            key_indices = (4, 1) if by_score else (0, 1)
            report.split_tie_count += all(
                last_kept[key_index] == first_dropped[key_index] for key_index in key_indices
            )
            del hits[self._subject_limit :]
        for hit_number, (_, _, _, position, _, hsp_count, text_or_reference) in enumerate(hits, start=1):
            shard_index = -(position // _SHARD_STRIDE)
            counts = report.shards[shard_index]
            counts.output_subject_count += 1
            counts.output_row_count += hsp_count
            text = (
                text_or_reference
                if isinstance(text_or_reference, bytes)
                else self._read_spilled_hit(text_or_reference)
            )
            number_start, number_end = text.index(b"<Hit_num>"), text.index(b"</Hit_num>")
            yield b"%b<Hit_num>%d%b" % (
                text[:number_start],
                hit_number,
                ordinals.rewrite_ordinal(text[number_end:], shard_index),
            )
        self.close()

    def close(self) -> None:
        self._hits.clear()
        self._memory_bytes = self._spilled_count = 0
        if self._spill_file:
            self._spill_file.close()
            self._spill_file = None

    def _spill_hits(self) -> None:
        # One extra hit shows whether the cutoff splits a tie.
        hits, retained_count = self._hits, self._subject_limit + 1
        if len(hits) > 3 * retained_count:
            best_hits = {
                hit[3]: hit
                for key in (None, _get_score_key)
                for hit in sorted(hits, key=key)[:retained_count]
            }
            hits[:], self._spilled_count = best_hits.values(), 0
        self._spill_file = self._spill_file or tempfile.TemporaryFile(dir=self._task.options.temp_dir)  # noqa: SIM115
        for index in range(self._spilled_count, len(hits)):
            if isinstance(text := hits[index][6], bytes):
                hits[index] = (*hits[index][:6], self._spill_file.tell() * _SPILL_STRIDE + len(text))
                self._spill_file.write(text)
        self._spill_file.flush()
        self._memory_bytes, self._spilled_count = 0, len(hits)

    def _read_spilled_hit(self, reference: int) -> bytes:
        assert self._spill_file is not None
        offset, length = divmod(reference, _SPILL_STRIDE)
        self._task.report_progress()
        return os.pread(self._spill_file.fileno(), length, offset)


def _get_subject_name(hit: Match) -> bytes:
    """Return the hit's name. Without -parse_seqids the id is an ordinal, so use the title's first word."""
    name = hit["id"] or b""
    if name.startswith(b"gnl|BL_ORD_ID|"):
        name = (hit["title"] or b"").partition(b" ")[0]
    return html.unescape(name.decode(errors="replace")).encode() if b"&" in name else name
