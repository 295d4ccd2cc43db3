"""Splits a database into shards of consecutive volumes that use the full database's statistics."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from databases.blastdb.alias import get_alias_name, render_alias
from databases.blastdb.consistency import Counts
from databases.blastdb.exceptions import ShardError
from databases.blastdb.names import get_stem
from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.blastdb.volumes import Volume, VolumeSet


@dataclass(frozen=True)
class Shard:
    name: str
    database: VolumeSet
    title: str
    volumes: tuple[Volume, ...]
    # The version's files that a search of the shard needs.
    files: tuple[str, ...]

    @property
    def alias_name(self) -> str:
        return get_alias_name(self.name, self.database.dbtype)

    @property
    def letter_count(self) -> int:
        return sum(volume.letter_count for volume in self.volumes)

    @property
    def sequence_count(self) -> int:
        return sum(volume.sequence_count for volume in self.volumes)

    def render_alias(
        self, volume_prefix: str = "../../", statistics: Counts | None = None, **keys: int
    ) -> bytes:
        """`statistics` is the size that e-values are computed for. The default is the full database's."""
        sequence_count, letter_count = statistics or self.database.statistics
        paths = [volume_prefix + volume.name for volume in self.volumes]
        return render_alias(self.title, paths, STATS_NSEQ=sequence_count, STATS_TOTLEN=letter_count, **keys)

    def to_json(self, db_path: str) -> dict[str, Any]:
        return {
            "name": self.name,
            "db": db_path,
            "letters": self.letter_count,
            "volumes": [volume.name for volume in self.volumes],
            "files": self.files,
        }


def split_into_shards(db: str, volumes: VolumeSet, names: Iterable[str], shard_count: int) -> list[Shard]:
    volume_count = len(volumes.volumes)
    if not 1 <= shard_count <= volume_count:
        raise ShardError(
            f"Cannot split {db} into {shard_count} shards: each shard needs at least one volume, "
            f"and it has {volume_count}. Request 1 to {volume_count} shards."
        )
    if volumes.is_filtered:
        raise ShardError(
            f"Cannot split {db} into shards: {get_alias_name(db, volumes.dbtype)} selects a subset of the "
            "sequences in its volumes, and shards would search them all. Search it without shards."
        )
    names = sorted(set(names) - {get_alias_name(db, volumes.dbtype)})
    boundaries = _compute_balanced_boundaries(
        [volume.letter_count for volume in volumes.volumes], shard_count
    )
    volume_groups = (volumes.volumes[start:end] for start, end in pairwise(boundaries))
    return [
        _build_shard(db, f"{db}_shard_{number:02d}", shard_volumes, volumes, names)
        for number, shard_volumes in enumerate(volume_groups)
    ]


def _build_shard(
    db: str, name: str, shard_volumes: tuple[Volume, ...], volume_set: VolumeSet, names: Sequence[str]
) -> Shard:
    stems = {db, *(volume.name for volume in shard_volumes)}
    file_names = tuple(
        file_name for file_name in names if get_stem(file_name) in stems or file_name in TAXONOMY_FILES
    )
    return Shard(name, volume_set, volume_set.title or db, shard_volumes, file_names)


def _compute_balanced_boundaries(weights: Sequence[int], shard_count: int) -> list[int]:
    """Return the boundary indexes of `shard_count` consecutive groups of `weights`.

    The largest group is minimized. Within that limit, each group is as close as possible to an equal share of
    the remaining weight.
    """
    prefix_sums = [0, *accumulate(weights)]
    capacities = range(max(weights), prefix_sums[-1] + 1)
    capacity = capacities[
        bisect_left(
            capacities,
            True,
            key=lambda capacity: _compute_min_shard_counts(prefix_sums, capacity)[0] <= shard_count,
        )
    ]
    min_shard_counts = _compute_min_shard_counts(prefix_sums, capacity)
    boundaries = [0]
    for remaining_shard_count in reversed(range(shard_count)):
        start_weight = prefix_sums[boundaries[-1]]
        target_weight = start_weight + (prefix_sums[-1] - start_weight) / (remaining_shard_count + 1)
        end_indexes = range(
            boundaries[-1] + 1,
            min(bisect_right(prefix_sums, start_weight + capacity), len(prefix_sums) - remaining_shard_count),
        )
        boundaries.append(
            min(
                (abs(prefix_sums[end] - target_weight), end)
                for end in end_indexes
                if min_shard_counts[end] <= remaining_shard_count
            )[1]
        )
    return boundaries


def _compute_min_shard_counts(prefix_sums: Sequence[int], capacity: int) -> list[int]:
    """Return, for each start index, the fewest shards of at most `capacity` that cover the remainder."""
    min_shard_counts = [0] * len(prefix_sums)
    for start in reversed(range(len(prefix_sums) - 1)):
        min_shard_counts[start] = (
            1 + min_shard_counts[bisect_right(prefix_sums, prefix_sums[start] + capacity) - 1]
        )
    return min_shard_counts
