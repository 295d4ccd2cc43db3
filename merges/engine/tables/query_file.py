"""`--query`: the order of the queries, from the FASTA file that was searched."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from merges.engine.exceptions import MergeError, quote_text
from merges.engine.input_reader import iterate_text_blocks
from merges.engine.inputs import InputFile
from merges.engine.tables.arrays import Array, build_string_array, to_arrow, to_numpy
from merges.engine.tie_order import extract_accession, strip_version

_DUPLICATE_NAMES_HINT = (
    "A table names a query by its title's first word, so the rows of queries that share it, as paired reads "
    "do, cannot be distinguished. Search with -outfmt 7, or make the first words differ, as in r1/1 and r1/2."
)
_ABSENT, _AMBIGUOUS = -1, -2
_QUERY_NAME_PATTERN = re.compile(rb"\n>[ \t]*(\S*)")
_GENERATED_NAME_PATTERN = re.compile(rb"(?:lcl\|)?Query_(\d{1,9})")


class QueryFile:
    def __init__(self, file: InputFile) -> None:
        self.name = file.name
        parts, self._starts_with_sequence = [], None
        for block in iterate_text_blocks(file):
            if self._starts_with_sequence is None and (first_character := block.lstrip()[:1]):
                self._starts_with_sequence = first_character.isalpha()
                # BLAST needs no title.
                parts += [build_string_array([b""])] if self._starts_with_sequence else []
            parts.append(build_string_array(_QUERY_NAME_PATTERN.findall(b"\n" + block.replace(b"\r", b"\n"))))
        self._names = pa.concat_arrays(parts)
        if not len(self._names):
            raise MergeError(
                f"{file.name} contains no queries. --query takes the FASTA file that was searched."
            )

    def __len__(self) -> int:
        return len(self._names)

    def require_distinct_names(self) -> None:
        encoded = self._names.dictionary_encode()
        for code in np.flatnonzero(np.bincount(to_numpy(encoded.indices)) > 1).tolist():
            if name := encoded.dictionary[code].as_py():  # BLAST generates names for queries without a title.
                raise MergeError(
                    f"{self.name} has several queries named {quote_text(name)}. {_DUPLICATE_NAMES_HINT}"
                )

    def find_positions(self, names: pa.Array) -> Array:
        """Return the position of each name in the file, or a negative code for `describe_lookup_error`."""
        if len(names) == 1 and not names[0].as_py():  # There is no query column.
            return np.array([0 if len(self) == 1 else _AMBIGUOUS])
        matches = pc.index_in(self._names, value_set=names)
        matched_positions = np.flatnonzero(to_numpy(matches.is_valid().cast(pa.uint8())))
        codes = to_numpy(matches.take(to_arrow(matched_positions)))
        positions = np.full(len(names), _ABSENT)
        positions[codes] = matched_positions
        positions[np.bincount(codes, minlength=len(names)) > 1] = _AMBIGUOUS
        for code in np.flatnonzero(positions == _ABSENT).tolist():
            positions[code] = self._find_rewritten_position(names[code].as_py())
            if positions[code] < 0:
                break
        return positions

    def describe_lookup_error(self, position: int) -> str:
        if position == _AMBIGUOUS:
            return f"could be any of several in {self.name}. {_DUPLICATE_NAMES_HINT}"
        return f"is not in {self.name}. Every shard must be searched with those queries."

    def _find_rewritten_position(self, name: bytes) -> int:
        """Look up a name that BLAST generated for a query without a title, or shortened (-parse_deflines)."""
        match = _GENERATED_NAME_PATTERN.fullmatch(name)
        if match and name not in self._positions_by_variant and 1 <= int(match[1]) <= len(self):
            return int(match[1]) - 1
        return self._positions_by_variant.get(
            name, self._positions_by_variant.get(extract_accession(name), _ABSENT)
        )

    @cached_property
    def _positions_by_variant(self) -> dict[bytes, int]:
        positions: dict[bytes, int] = {}
        for position, name in enumerate(self._names.to_pylist()):
            for variant in set(_iterate_name_variants(name)):
                positions[variant] = _AMBIGUOUS if variant in positions else position
        return positions


def _iterate_name_variants(name: bytes) -> Iterator[bytes]:
    for spelling in (name, name.replace(b",", b"_"), name.rstrip(b",;.")):
        accession = extract_accession(spelling)
        yield from (
            spelling,
            accession,
            strip_version(accession),
            spelling.removeprefix(b"gnl|").replace(b"|", b":"),
        )
