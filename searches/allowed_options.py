"""The BLAST options that a search in the portal may use. None of them can name a file or a server."""

import re
from collections.abc import Mapping

from merges.engine.exceptions import quote_text
from merges.engine.outfmt import parse_outfmt
from merges.options import require_allowed_outfmt
from searches.engine import formats
from searches.engine.exceptions import SearchError

PROGRAMS = ("blastn", "blastp", "blastx", "tblastn", "tblastx")
MAX_SUBJECTS = 100_000
_INTEGER = r"-?\d{1,18}"
_NUMBER = r"(?:\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})(?:[eE][+-]?\d{1,3})?"
_PATTERNS = {
    **dict.fromkeys(
        (
            *(
                "word_size",
                "gapopen",
                "gapextend",
                "penalty",
                "reward",
                "max_hsps",
                "culling_limit",
                "dbsize",
            ),
            *("searchsp", "window_size", "off_diagonal_range", "min_raw_gapped_score", "template_length"),
            *("query_gencode", "db_gencode", "max_intron_length", "line_length", "sorthits", "sorthsps"),
            *("max_target_seqs", "num_alignments", "num_descriptions"),
        ),
        _INTEGER,
    ),
    **dict.fromkeys(
        (
            *(
                "evalue",
                "perc_identity",
                "qcov_hsp_perc",
                "threshold",
                "best_hit_overhang",
                "best_hit_score_edge",
            ),
            *("xdrop_ungap", "xdrop_gap", "xdrop_gap_final"),
        ),
        _NUMBER,
    ),
    **dict.fromkeys(("dust", "seg"), rf"yes|no|\d{{1,9}} {_NUMBER} {_NUMBER}"),
    **dict.fromkeys(("soft_masking", "sum_stats"), "(?i:true|false|t|f|yes|no|1|0)"),
    **dict.fromkeys(("taxids", "negative_taxids"), r"\d{1,10}(?:,\d{1,10}){0,4999}"),
    "task": r"megablast|dc-megablast|blastn(?:-short)?|blastp(?:-fast|-short)?|(?:blastx|tblastn)(?:-fast)?",
    # BLAST reads any other matrix from a file of that name.
    "matrix": "(?i:BLOSUM(?:45|50|62|80|90)|PAM(?:30|70|250)|IDENTITY)",
    "strand": "both|minus|plus",
    "query_loc": r"\d{1,10}-\d{1,10}",
    "comp_based_stats": "[0-3DdFfTt]u?",
    "template_type": "coding|optimal|coding_and_optimal",
    "outfmt": r"[ -~]{1,1000}",
}
_FLAGS = (
    *(
        "ungapped",
        "lcase_masking",
        "subject_besthit",
        "no_greedy",
        "use_sw_tback",
        "parse_deflines",
        "show_gis",
    ),
    "no_taxid_expansion",
)


def require_allowed_options(options: Mapping[str, str | None]) -> None:
    for name, value in options.items():
        if name not in _PATTERNS and name not in _FLAGS:
            raise SearchError(
                f"{quote_text(f'-{name}')} cannot be used in the portal. It accepts: "
                f"{', '.join(sorted([*_PATTERNS, *_FLAGS]))}."
            )
        if name in _FLAGS and value is not None:
            raise SearchError(f"-{name} takes no value.")
        if name in _PATTERNS and not re.fullmatch(_PATTERNS[name], value or "", re.ASCII):
            raise SearchError(f"{quote_text(value or '')} is not a value of -{name} that the portal accepts.")
        if (
            name in ("max_target_seqs", "num_alignments", "num_descriptions")
            and int(value or 0) > MAX_SUBJECTS
        ):
            raise SearchError(f"-{name} can be at most {MAX_SUBJECTS:,} in the portal.")
    if outfmt := options.get("outfmt"):
        if (format_number := formats.get_format_number(outfmt)) not in formats.SYNTAXES:
            raise SearchError(
                f"The portal cannot produce format {format_number}. Search with the local executor."
            )
        if format_number in formats.TABLE_FORMATS:
            require_allowed_outfmt(parse_outfmt(outfmt))
