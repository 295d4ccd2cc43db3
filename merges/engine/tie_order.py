"""`--tie-order` and `--ties accession`: the order of subjects that rank equal."""

import re

from merges.engine.exceptions import MergeError
from merges.engine.input_reader import iterate_text_blocks
from merges.engine.inputs import InputFile
from merges.engine.options import MergeOptions

MAX_ACCESSIONS = 5_000_000
UNLISTED_RANK = MAX_ACCESSIONS
_FIRST_WORD_PATTERN = re.compile(rb'^[ \t>"]*([^\s,"#>][^\s,"]*)', re.MULTILINE)
_TAGGED_ID_PATTERN = re.compile(
    rb"(?:gi\|\d+\|)?(?:(?:ref|gb|emb|dbj|sp|tr|tpg|tpe|tpd|lcl|gpp|nat|pir|prf)\|+([^|]+)|pdb\|([^|]+)\|(\w+))"
)


def extract_accession(seqid: bytes) -> bytes:
    """Return `X.1` for `dbj|X.1|` or `gi|5|dbj|X.1|NAME`, as in `saccver`. Use the first id of a list."""
    seqid = seqid.strip(b' "').partition(b";")[0]
    match = _TAGGED_ID_PATTERN.match(seqid)
    return seqid if match is None else match[1] or match[2] + b"_" + match[3]


def strip_version(name: bytes) -> bytes:
    unversioned_name, _, version = name.rpartition(b".")
    return unversioned_name if unversioned_name and version.isdigit() else name


class TieOrder:
    """Sort keys for a stable sort of tied subjects. If `is_strict`, callers drop those at `UNLISTED_RANK`."""

    def __init__(self, options: MergeOptions) -> None:
        self.is_strict = options.strict
        self.sorts_by_name = options.ties == "accession"
        self._ranks = _read_ranks(options.tie_order) if options.tie_order else {}
        self._unversioned_ranks = {strip_version(name): rank for name, rank in reversed(self._ranks.items())}
        self.has_matched = False

    @property
    def is_active(self) -> bool:
        return self.sorts_by_name or bool(self._ranks)

    def get_sort_key(self, seqid: bytes) -> tuple[int, bytes]:
        name = extract_accession(seqid)
        return self._get_rank(name), name if self.sorts_by_name else b""

    def get_warnings(self) -> list[str]:
        is_unused = self._ranks and not self.has_matched
        return ["no subject is listed in --tie-order. Does it name them as BLAST does?"] if is_unused else []

    def _get_rank(self, name: bytes) -> int:
        """Return the rank of `name`. Either side can omit the version, but two versions must be equal."""
        unversioned_name = strip_version(name)
        rank = self._ranks.get(
            name,
            (self._unversioned_ranks if unversioned_name == name else self._ranks).get(
                unversioned_name, UNLISTED_RANK
            ),
        )
        self.has_matched |= rank != UNLISTED_RANK
        return rank


def _read_ranks(file: InputFile) -> dict[bytes, int]:
    ranks: dict[bytes, int] = {}
    for block in iterate_text_blocks(file):
        for word in _FIRST_WORD_PATTERN.findall(block.replace(b"\r", b"\n")):
            ranks.setdefault(extract_accession(word), len(ranks))
        if len(ranks) > MAX_ACCESSIONS:
            raise MergeError(f"{file.name} lists more than {MAX_ACCESSIONS:,} accessions.")
    if not ranks:
        raise MergeError(f"{file.name} lists no accessions. Give one on each line, best first.")
    return ranks
