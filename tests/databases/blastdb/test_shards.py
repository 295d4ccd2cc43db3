from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from databases.blastdb.alias import parse_alias
from databases.blastdb.exceptions import ShardError
from databases.blastdb.index import IndexHeader
from databases.blastdb.shards import split_into_shards
from databases.blastdb.volumes import Volume, VolumeSet
from tests.support.blastdb import inspect_directory, run_blast_tool
from tests.support.mirror import make_database


def create_volume_set(letter_counts, alias=None):
    return VolumeSet(
        "nucl",
        "",
        tuple(
            Volume(f"x.{index:02}", IndexHeader(5, "nucl", index, "", None, "", 1, letter_count, 0))
            for index, letter_count in enumerate(letter_counts)
        ),
        alias,
    )


@pytest.mark.parametrize("dbtype", ["nucl", "prot"])
def test_shard_with_only_its_own_files_returns_same_rows_as_full_database(dbtype, tmp_path):
    build = make_database("nt", dbtype)
    shard = split_into_shards("nt", inspect_directory(build.directory), build.contents, 2)[-1]
    for name in shard.files:
        (tmp_path / name).write_bytes(build.contents[name])
    (tmp_path / "shards/2").mkdir(parents=True)
    (tmp_path / "shards/2" / shard.alias_name).write_bytes(shard.render_alias())
    query = f">short\n{build.records[-1].sequence[:50]}\n"
    expected_rows, actual_rows = (
        run_blast_tool(
            build.program, "-db", db, "-evalue", "1e-9", "-outfmt", "6 std staxid", stdin_text=query
        )
        for db in (build.path, tmp_path / "shards/2" / shard.name)
    )
    assert "e-" in expected_rows
    assert actual_rows == expected_rows
    assert not any(".00." in name for name in shard.files)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=8), st.data())
def test_shards_are_contiguous_and_minimize_largest_letter_count(letter_counts, data):
    shard_count = data.draw(st.integers(1, len(letter_counts)))
    volume_set = create_volume_set(letter_counts)
    shards = split_into_shards("x", volume_set, [], shard_count)
    partitions = (
        (0, *boundaries, len(letter_counts))
        for boundaries in combinations(range(1, len(letter_counts)), shard_count - 1)
    )
    optimal_letter_count = min(
        max(sum(letter_counts[start:end]) for start, end in pairwise(boundaries)) for boundaries in partitions
    )
    assert tuple(volume for shard in shards for volume in shard.volumes) == volume_set.volumes
    assert len(shards) == shard_count
    assert all(shard.volumes for shard in shards)
    assert max(shard.letter_count for shard in shards) == optimal_letter_count


@pytest.mark.parametrize("shard_count", [0, 3])
def test_invalid_shard_count_error_names_valid_range(shard_count):
    with pytest.raises(ShardError, match="Request 1 to 2 shards"):
        split_into_shards("x", create_volume_set([1, 1]), [], shard_count)


def test_filtered_database_cannot_be_split():
    with pytest.raises(ShardError, match="selects a subset"):
        split_into_shards(
            "x", create_volume_set([1, 1], parse_alias("x.nal", b"DBLIST x.00\nOIDLIST x.msk")), [], 2
        )
