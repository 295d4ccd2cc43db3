"""Infers from `<Statistics>` how the shards were searched, and computes the full database's statistics.

BLAST's search space is (query length - adjustment) * (letters - sequences * adjustment), where the length
adjustment is `hsp-len`. A translated sequence is measured in codons. Solving for the letters gives the
database size that the e-values were computed for.
"""

from functools import lru_cache
from typing import NamedTuple

PER_SHARD_STATISTICS_WARNING = (
    "the shards were searched with their own statistics, so their e-values are too low and cannot be "
    "compared. Hits are ranked by score instead. Search the shards that `blastdepot shards` creates."
)
LARGER_DATABASE_WARNING = (
    "the e-values are those of a larger database than these shards add up to: "
    "a shard is missing, or the search was filtered."
)
SMALLER_DATABASE_WARNING = (
    "the e-values are those of a smaller database than these shards add up to: "
    "the search was filtered, shards overlap, or they were created from an earlier version."
)
EQUAL_STATISTICS_WARNING = (
    "every shard reports the same database size. That is right if their aliases set NSEQ and LENGTH. If they "
    "are equal parts searched with their own statistics, the e-values and the size are too low."
)
_TRANSLATED_QUERY_PROGRAMS = (b"blastx", b"tblastx")
_TRANSLATED_DATABASE_PROGRAMS = (b"tblastn", b"tblastx")
# Their e-values depend only on the database's letter count, which -dbsize can set.
_DBSIZE_PROGRAMS = (b"blastp", b"blastx", b"tblastn")

RawStatistics = tuple[bytes, ...]  # db-num, db-len, hsp-len and eff-space.


class Statistics(NamedTuple):
    sequence_count: int
    letter_count: int
    length_adjustment: int
    search_space: int


class MergedStatistics(NamedTuple):
    values: RawStatistics
    warning: str = ""


@lru_cache(maxsize=64)
def merge_statistics(
    program: bytes, query_length: bytes, raw_statistics: tuple[RawStatistics, ...]
) -> MergedStatistics:
    shards = [
        Statistics(
            int(sequence_count), int(letter_count), int(length_adjustment), _parse_integer(search_space)
        )
        for sequence_count, letter_count, length_adjustment, search_space in raw_statistics
    ]
    first_shard = shards[0]
    search_query_length = int(query_length) // (3 if program in _TRANSLATED_QUERY_PROGRAMS else 1)
    letters_per_residue = 3 if program in _TRANSLATED_DATABASE_PROGRAMS else 1

    def infer_letter_count(shard: Statistics) -> int | None:
        letter_count, remainder = divmod(
            shard.search_space, max(search_query_length - shard.length_adjustment, 1)
        )
        return (
            None
            if remainder or not letter_count
            else letter_count + shard.sequence_count * shard.length_adjustment
        )

    def matches_own_size(shard: Statistics) -> bool:
        return infer_letter_count(shard) == shard.letter_count // letters_per_residue

    total = first_shard._replace(
        sequence_count=sum(shard.sequence_count for shard in shards),
        letter_count=sum(shard.letter_count for shard in shards),
    )
    sizes = (b"%d" % total.sequence_count, b"%d" % total.letter_count)
    if len(set(shards)) == 1 and (len(shards) == 1 or matches_own_size(first_shard)):
        # An alias with NSEQ and LENGTH makes each shard print the totals, as equal parts print their own.
        return MergedStatistics(raw_statistics[0], EQUAL_STATISTICS_WARNING if len(shards) > 1 else "")
    if len({shard.search_space for shard in shards}) == 1:
        inferred_count = infer_letter_count(total)
        if inferred_count is None or inferred_count == total.letter_count // letters_per_residue:
            return MergedStatistics((*sizes, *raw_statistics[0][2:]))
        is_larger = inferred_count > total.letter_count // letters_per_residue
        return MergedStatistics(
            (*sizes, *raw_statistics[0][2:]),
            LARGER_DATABASE_WARNING if is_larger else SMALLER_DATABASE_WARNING,
        )
    inferred_counts = set(map(infer_letter_count, shards))
    if program in _DBSIZE_PROGRAMS and len(inferred_counts) == 1 and None not in inferred_counts:
        return MergedStatistics((*sizes, *raw_statistics[0][2:]))
    length_adjustment = max(shard.length_adjustment for shard in shards)
    search_space = sum(shard.search_space for shard in shards)
    return MergedStatistics(
        (*sizes, b"%d" % length_adjustment, b"%d" % search_space), PER_SHARD_STATISTICS_WARNING
    )


def _parse_integer(number: bytes) -> int:
    return int(number) if number.isdigit() else int(max(0, min(float(number), 1e30)))
