"""The files that a finished search offers."""

import io
import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from django.http import Http404, StreamingHttpResponse
from django.utils.http import content_disposition_header
lazy from isal import igzip

from core.streams import ChunkReader
from databases.storage.base import CHUNK_BYTES, MissingFileError
from searches.engine.formats import SAM, get_format_number
from searches.models import Search

PROVENANCE_FILE_NAME = "provenance.json"


class Format(NamedTuple):
    label: str
    suffix: str


STANDARD_FORMATS = {
    0: Format("Alignments", ".txt"),
    5: Format("XML", ".xml"),
    6: Format("Table", ".tsv"),
    7: Format("Table with comments", "-commented.tsv"),
    10: Format("CSV", ".csv"),
    11: Format("BLAST archive", ".asn"),
    15: Format("JSON", ".json"),
    SAM: Format("SAM", ".sam"),
}


def list_standard_outfmts(program: str) -> list[str]:
    return [str(number) for number in STANDARD_FORMATS if number != SAM or program == "blastn"]


def get_format(outfmt: str) -> Format:
    number = get_format_number(outfmt)
    return STANDARD_FORMATS.get(number, Format(f"Format {number}", ".out"))


def get_file_name(outfmt: str, is_requested: bool) -> str:
    return ("output" if is_requested else "hits") + get_format(outfmt).suffix


def iterate_result(search: Search, name: str) -> Iterator[bytes]:
    chunks = search.open_storage().iterate_chunks(search.get_file_path(f"{name}.gz"))
    with igzip.IGzipFile(fileobj=io.BufferedReader(ChunkReader(chunks)), mode="rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def create_download_response(search: Search, name: str) -> StreamingHttpResponse:
    # The provenance outlives the files.
    if name == PROVENANCE_FILE_NAME and search.provenance:
        content = json.dumps(search.provenance, indent=2).encode() + b"\n"
        chunks, size = iter([content]), len(content)
    else:
        chunks, size = iterate_result(search, name), _get_result(search, name)["size"]
    try:
        first_chunk = next(chunks, b"")  # Fail before the headers are sent.
    except MissingFileError:
        raise Http404(f"The files of search {search.pk} are missing from their store.") from None
    response = StreamingHttpResponse(chain([first_chunk], chunks), content_type="application/octet-stream")
    response["Content-Disposition"] = str(content_disposition_header(True, f"search-{search.pk}-{name}"))
    response["Cache-Control"], response["Content-Length"] = "private, no-store", size
    return response


def _get_result(search: Search, name: str) -> dict[str, Any]:
    if not search.has_result:
        raise Http404(f"Search {search.pk} has no result: its state is {search.state}.")
    for result in search.results:
        if result["name"] == name:
            return dict(result)
    names = [*(result["name"] for result in search.results), PROVENANCE_FILE_NAME]
    raise Http404(f"Search {search.pk} has only these files: {', '.join(names)}.")
