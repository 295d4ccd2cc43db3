"""A fake NCBI server on loopback, and the BLAST databases that it serves."""

from tests.support.mirror import archives, faults
from tests.support.mirror.builders import BuiltDatabase, BuiltTaxonomy, make_database, make_taxonomy
from tests.support.mirror.server import Mirror

__all__ = ["BuiltDatabase", "BuiltTaxonomy", "Mirror", "archives", "faults", "make_database", "make_taxonomy"]
