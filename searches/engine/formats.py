"""BLAST's output formats: which can be split, and how their documents are structured."""

import re
from dataclasses import dataclass

from merges.engine.exceptions import quote_text
from searches.engine.exceptions import SearchError

PAIRWISE, COMMENTED_TABLE, ARCHIVE, SAM, ORGANISM_REPORT = 0, 7, 11, 17, 18
PAIRWISE_FORMATS = range(5)
TABLE_FORMATS = (6, COMMENTED_TABLE, 10)
# They write one file for each query.
MULTI_FILE_FORMATS = (13, 14)
MASK_LISTING_FORMATS = (15, 16)


@dataclass(frozen=True)
class Syntax:
    """A document is a header, a body with the queries' results, and a footer. Patterns are regexes."""

    # Matches at the start of the body. If empty, a document is only a body.
    body_start: bytes = b""
    # Ends where the footer starts.
    body_end: bytes = b""
    separator: bytes = b""
    # Matches text that contains a query's generated id, which counts from Query_1 in each run.
    query_ids: bytes = b""
    # Matches a query's statistics. An archive stores only those of its first query.
    statistics: bytes = b""
    # Formats that align columns to the width of the generated id cannot be renumbered.
    is_joinable: bool = True


_PAIRWISE_STATISTICS = (
    rb"\n(?:Lambda .*\n.*\n)?\n(?:Gapped\nLambda .*\n.*\n)?\nEffective search space used: \d+\n"
)
SYNTAXES = {
    **{
        number: Syntax(
            rb"(?m)^Results from round 1\n|\n\nQuery= ",
            rb"\n(?=\n\n  Database: )",
            statistics=_PAIRWISE_STATISTICS,
            is_joinable=number == PAIRWISE,
        )
        for number in PAIRWISE_FORMATS
    },
    5: Syntax(
        rb"<Iteration>\n",
        rb"\n(?=</BlastOutput_iterations>)",
        query_ids=rb"<Iteration_(?:iter-num|query-ID|message)>.*",
        statistics=rb"      <Statistics_hsp-len>[^\0]*?</Iteration_stat>\n(?:.*<Iteration_message>.*\n)?",
    ),
    6: Syntax(),
    COMMENTED_TABLE: Syntax(rb"(?m)^# ", rb"\n(?=# BLAST processed \d+ queries\n)"),
    8: Syntax(query_ids=rb'local str "Query_\d+"'),
    10: Syntax(),
    ARCHIVE: Syntax(query_ids=rb'local str "Query_\d+"|\] Query_\d+ '),
    12: Syntax(query_ids=rb'"str": "Query_\d+"'),
    15: Syntax(
        rb'\{\n    "report": \{',
        rb"\n(?=\]\n\})",
        separator=b",\n",
        query_ids=rb'\n +"(?:query_id|message)": .*',
        statistics=rb'"hsp_len": [^}]*\}(?:,\n {10}"message": .*)?',
    ),
    16: Syntax(
        rb"<BlastOutput2>\n",
        rb"\n(?=</BlastXML2>)",
        separator=b"\n",
        query_ids=rb"<(?:query-id|message)>.*",
        statistics=rb"<hsp-len>[^\0]*?</stat>\n(?: *<message>.*\n)?",
    ),
    SAM: Syntax(),
    ORGANISM_REPORT: Syntax(),
}


def get_format_number(outfmt: str) -> int:
    if not (match := re.match(r"\s*([0-9]{1,2})(?:\s|$)", outfmt)):
        raise SearchError(
            f"-outfmt starts with a format number, as in '6 std', not with {quote_text(outfmt)}."
        )
    return int(match[1])
