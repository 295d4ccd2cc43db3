"""Reads one query's hits for the result page and the API."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

from django.http import Http404

from core.formatting import format_single_line
from searches.models import HITS_FILE_NAME, Search

MAX_QUERY_BYTES = 4 << 20
MAX_TITLE_LENGTH = 200


class Row(NamedTuple):
    """The fields are BLAST's column names. The title is last, so that it may contain anything."""

    saccver: str
    slen: str
    staxid: str
    ssciname: str
    qlen: str
    qcovs: str
    pident: str
    length: str
    qstart: str
    qend: str
    sstart: str
    send: str
    evalue: str
    bitscore: str
    stitle: str

    @property
    def subject(self) -> tuple[str, ...]:
        """Ids can repeat in a database that was built without -parse_seqids."""
        return self.saccver, self.slen, self.stitle


HITS_OUTFMT = " ".join(["7", *Row._fields])


def index_queries(lines: Iterable[bytes]) -> list[dict[str, Any]]:
    """Return `Search.query_index` for a table in `HITS_OUTFMT`."""
    entries: list[dict[str, Any]] = []
    offset, last_subject = 0, None
    for line in lines:
        if line.startswith(b"# Query:"):
            title = format_single_line(line[8:].decode(errors="replace"))[:MAX_TITLE_LENGTH]
            entries.append(
                {"title": title or f"Query_{len(entries) + 1}", "subject_count": 0, "offset": 0, "length": 0}
            )
            last_subject = None
        elif not line.startswith(b"# "):
            entry, subject = entries[-1], _parse_row(line).subject
            entry["offset"] = entry["offset"] or offset
            entry["length"] += len(line)
            entry["subject_count"] += subject != last_subject
            last_subject = subject
        offset += len(line)
    return entries


def list_queries(search: Search) -> list[dict[str, Any]]:
    return [
        {"number": number, "title": entry["title"], "subject_count": entry["subject_count"]}
        for number, entry in enumerate(search.query_index, 1)
    ]


def read_query_hits(search: Search, number: int) -> dict[str, Any]:
    """Return the query `number`, counted from 1, with its best subjects and their taxa."""
    if not search.has_result or not 1 <= number <= len(search.query_index):
        raise Http404(f"Search {search.pk} has no stored hits of query {number}.")
    entry = search.query_index[number - 1]
    length = min(entry["length"], MAX_QUERY_BYTES)
    text = (
        search.open_storage().read_file(search.get_file_path(HITS_FILE_NAME), entry["offset"], length)
        if length
        else b""
    )
    rows = list(map(_parse_row, text.split(b"\n")[:-1]))
    hits = [
        _build_hit(rank, list(hsps))
        for rank, (_, hsps) in enumerate(groupby(rows, lambda row: row.subject), 1)
    ]
    return {
        "number": number,
        "title": entry["title"],
        "length": int(rows[0].qlen) if rows else None,
        "subject_count": entry["subject_count"],
        "hits": hits,
        "taxa": _group_by_taxon(hits),
    }


def _parse_row(line: bytes) -> Row:
    return Row(*line.decode(errors="replace").rstrip("\n").split("\t", len(Row._fields) - 1))


def _build_hit(rank: int, rows: list[Row]) -> dict[str, Any]:
    best_row = rows[0]
    return {
        "rank": rank,
        "accession": best_row.saccver,
        "title": best_row.stitle,
        "length": int(best_row.slen),
        "taxid": int(best_row.staxid) or None if best_row.staxid.isdecimal() else None,
        "taxon": "" if best_row.ssciname == "N/A" else best_row.ssciname,
        "evalue": float(best_row.evalue),
        "bitscore": max(float(row.bitscore) for row in rows),
        "identity": float(best_row.pident),
        "coverage": float(best_row.qcovs),
        "hsps": [
            {
                "query_start": int(row.qstart),
                "query_end": int(row.qend),
                "subject_start": int(row.sstart),
                "subject_end": int(row.send),
                "length": int(row.length),
                "identity": float(row.pident),
                "evalue": float(row.evalue),
                "bitscore": float(row.bitscore),
            }
            for row in rows
        ],
    }


def _group_by_taxon(hits: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the taxa in the order of their best hits."""
    taxa: dict[int | None, dict[str, Any]] = {}
    for hit in hits:
        best_hit = {"accession": hit["accession"], "evalue": hit["evalue"], "identity": hit["identity"]}
        taxon = taxa.setdefault(
            hit["taxid"],
            {"taxid": hit["taxid"], "name": hit["taxon"], "subject_count": 0, "best_hit": best_hit},
        )
        taxon["subject_count"] += 1
    return list(taxa.values())
