"""BLAST's table columns: their names, `# Fields:` labels and value types."""

import re

STD = (
    "qaccver", "saccver", "pident", "length", "mismatch", "gapopen",
    "qstart", "qend", "sstart", "send", "evalue", "bitscore",
)  # fmt: skip

# In order of preference. Every local sequence has gi 0, so qgi and sgi are not identifiers.
QUERY_ID_COLUMNS = ("qseqid", "qaccver", "qacc")
SUBJECT_ID_COLUMNS = ("sseqid", "saccver", "sallseqid", "sacc", "sallacc")
UNVERSIONED_ID_COLUMNS = ("qacc", "sacc", "sallacc")  # The same for X.1 and X.2.

INTEGER_COLUMNS = {
    "qgi": "query gi",
    "qlen": "query length",
    "sgi": "subject gi",
    "slen": "subject length",
    "qstart": "q. start",
    "qend": "q. end",
    "sstart": "s. start",
    "send": "s. end",
    "score": "score",
    "length": "alignment length",
    "nident": "identical",
    "mismatch": "mismatches",
    "positive": "positives",
    "gapopen": "gap opens",
    "gaps": "gaps",
    "qframe": "query frame",
    "sframe": "sbjct frame",
}
DECIMAL_COLUMNS = {"evalue": "evalue", "bitscore": "bit score", "pident": "% identity", "ppos": "% positives"}
NUMERIC_COLUMNS = INTEGER_COLUMNS | DECIMAL_COLUMNS

# BLAST does not quote these, so they can contain the delimiter.
FREE_TEXT_COLUMNS = {
    "ssciname": "subject sci name",
    "scomname": "subject com names",
    "sblastname": "subject blast name",
    "sscinames": "subject sci names",
    "scomnames": "subject com names",
    "sblastnames": "subject blast names",
    "stitle": "subject title",
    "salltitles": "subject titles",
}
LIST_COLUMNS = ("sallseqid", "sallgi", "sallacc", "staxids", "sskingdoms")  # Joined by semicolons.
TOKEN_COLUMNS = {
    "qseqid": "query id",
    "qacc": "query acc.",
    "qaccver": "query acc.ver",
    "sseqid": "subject id",
    "sallseqid": "subject ids",
    "sallgi": "subject gis",
    "sacc": "subject acc.",
    "saccver": "subject acc.ver",
    "sallacc": "subject accs.",
    "qseq": "query seq",
    "sseq": "subject seq",
    "frames": "query/sbjct frames",
    "btop": "BTOP",
    "staxid": "subject tax id",
    "staxids": "subject tax ids",
    "sskingdom": "subject super kingdom",
    "sskingdoms": "subject super kingdoms",
    "sstrand": "subject strand",
    "qcovs": "% query coverage per subject",
    "qcovhsp": "% query coverage per hsp",
    "qcovus": "% query coverage per uniq subject",
}
LABELS = NUMERIC_COLUMNS | FREE_TEXT_COLUMNS | TOKEN_COLUMNS

_NAMES_BY_LABEL = {label.lower(): name for name, label in LABELS.items()} | {
    "% subject coverage": "qcovs",  # BLAST+ 2.2.28
    "% hsp coverage": "qcovhsp",
}
# Header names from users and other tools, without spaces and punctuation.
_HEADER_ALIASES = {
    "qseqid": "query qid queryname queryseqid qname",
    "qaccver": "queryaccession",
    "sseqid": "subject sid subjectname subjectseqid sname target targetid hit hitid",
    "saccver": "subjectaccession",
    "evalue": "eval expect",
    "bitscore": "bits",
    "pident": "pctidentity percentidentity percidentity",
    "length": "alnlen alignlen",
    "gapopen": "gapopenings",
    "qstart": "querystart",
    "qend": "queryend",
    "sstart": "subjectstart",
    "send": "subjectend",
}
_PUNCTUATION_PATTERN = re.compile(r"[\W_]+")
_NAMES_BY_SPELLING = {
    _PUNCTUATION_PATTERN.sub("", spelling): name
    for spelling, name in [
        *_NAMES_BY_LABEL.items(),
        *((name, name) for name in LABELS),
        *((alias, name) for name, aliases in _HEADER_ALIASES.items() for alias in aliases.split()),
    ]
}
_CANONICAL_NAMES = dict.fromkeys(QUERY_ID_COLUMNS, "qseqid") | dict.fromkeys(
    ("sseqid", "saccver", "sacc"), "sseqid"
)
_CANONICAL_NAMES["scomname"] = "scomnames"

NUMBER_PATTERN = rb" *[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)? *"
INTEGER_PATTERN = rb" *[-+]?\d+ *"


def resolve_column_name(label: str) -> str:
    """Return the outfmt specifier for a `# Fields:` label or header cell, or `label` if it is unknown."""
    label = label.strip(' "').lower()
    return _NAMES_BY_LABEL.get(label) or _NAMES_BY_SPELLING.get(_PUNCTUATION_PATTERN.sub("", label), label)


def are_compatible_columns(first_name: str, second_name: str) -> bool:
    """Return whether both names can describe the same column. An unknown name matches any name."""
    if first_name in LABELS and second_name in LABELS:
        return _CANONICAL_NAMES.get(first_name, first_name) == _CANONICAL_NAMES.get(second_name, second_name)
    return True
