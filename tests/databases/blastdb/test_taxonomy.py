import pytest

from databases.blastdb.exceptions import CorruptDatabaseError, MixedBuildError
from databases.blastdb.taxonomy import (
    TAXDB_INDEX_FILE,
    TAXDB_NAMES_FILE,
    TAXONOMY_TREE_FILE,
    check_taxdb_files,
    check_taxonomy_tree,
)
from tests.support.blastdb import create_memory_reader
from tests.support.mirror import make_taxonomy


def test_valid_taxonomy_is_accepted_and_mixed_releases_are_rejected(taxonomy):
    check_taxdb_files(*create_memory_reader(taxonomy.contents))
    check_taxonomy_tree(*create_memory_reader(taxonomy.contents))
    with pytest.raises(MixedBuildError, match="different releases"):
        check_taxdb_files(
            *create_memory_reader(
                taxonomy.contents | {TAXDB_NAMES_FILE: make_taxonomy(1234567890).contents[TAXDB_NAMES_FILE]}
            )
        )


@pytest.mark.parametrize("name", [TAXDB_NAMES_FILE, TAXDB_INDEX_FILE, TAXONOMY_TREE_FILE])
@pytest.mark.parametrize(
    "corrupt_data",
    [lambda data: data[: len(data) // 2], lambda data: b"<html>" * 40],
    ids=["truncated", "HTML error page"],
)
def test_corrupt_taxonomy_error_names_file(taxonomy, name, corrupt_data):
    reader_arguments = create_memory_reader(taxonomy.contents | {name: corrupt_data(taxonomy.contents[name])})
    with pytest.raises((CorruptDatabaseError, MixedBuildError), match=name):
        (check_taxonomy_tree if name == TAXONOMY_TREE_FILE else check_taxdb_files)(*reader_arguments)
