"""Detects the BLAST output format from the first bytes of a file."""

import re

from merges.engine.exceptions import MergeError
from merges.engine.outfmt import SUPPORTED_FORMATS_HINT, UNSUPPORTED_FORMATS

_SIGNATURES = {
    0: rb"(?:T?BLAST[NPX]|RPS(?:TBLASTN|-?BLAST)|PSIBLAST|DELTABLAST) \d+\.\d+",
    8: rb"Seq-annot ::=",
    9: rb"\x30\x80",
    15: rb'[{\[]\s*["{]',
    16: rb"(?:<\?xml[^>]*>\s*)?<(?:BlastXML2?|BlastOutput2)\b",
    17: rb"@(?:HD|SQ|PG)\t",
    18: rb"Tax BLAST report",
}
# Formats 0 to 4 have the same signature.
_FORMAT_NAMES = UNSUPPORTED_FORMATS | {0: "pairwise or query-anchored text"}


def is_xml(head: bytes) -> bool:
    return head.lstrip().startswith((b"<?xml", b"<!DOCTYPE", b"<BlastOutput"))


def is_archive(head: bytes) -> bool:
    return head.lstrip().startswith(b"Blast4-archive ::=")


def reject_unsupported_format(name: str, head: bytes) -> None:
    stripped_head = head.lstrip()
    for format_number, signature in _SIGNATURES.items():
        if re.match(signature, stripped_head):
            raise MergeError(
                f"{name} is {_FORMAT_NAMES[format_number]} output, which cannot be merged. "
                f"{SUPPORTED_FORMATS_HINT}"
            )
    if re.match(rb"(?i)<(?:!doctype )?html", stripped_head):
        raise MergeError(f"{name} is HTML, which cannot be merged. {SUPPORTED_FORMATS_HINT}")
