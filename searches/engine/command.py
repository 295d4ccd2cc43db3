"""A user's BLAST command line, and the ways in which its search can be split."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from merges.engine.blast_options import parse_blast_words
from merges.engine.exceptions import quote_text
from searches.engine import formats
from searches.engine.exceptions import SearchError

DATABASE_TYPES = {
    **dict.fromkeys(("blastn", "tblastn", "tblastx"), "nucl"),
    **dict.fromkeys(("blastp", "blastx", "psiblast", "deltablast", "rpsblast", "rpstblastn"), "prot"),
}
SHARDABLE_PROGRAMS = ("blastn", "blastp", "blastx", "tblastn")
TAXID_OPTIONS = ("taxids", "negative_taxids", "taxidlist", "negative_taxidlist")
SEQID_OPTIONS = ("seqidlist", "negative_seqidlist")
# They replace -query.
PROFILE_OPTIONS = ("in_pssm", "in_msa")
GI_OPTIONS = ("gilist", "negative_gilist", "ipglist", "negative_ipglist")
# Their files are copied into the workspace.
INPUT_FILE_OPTIONS = (
    "taxidlist",
    "negative_taxidlist",
    *SEQID_OPTIONS,
    *GI_OPTIONS,
    *PROFILE_OPTIONS,
    "phi_pattern",
)
OUTPUT_FILE_OPTIONS = ("out_pssm", "out_ascii_pssm", "export_search_strategy")
# BLAST looks their values up in the working directory and in BLASTDB.
LOOKUP_OPTIONS = ("filtering_db", "window_masker_db", "index_name", "rpsdb", "use_index")
FORMATTER_OPTIONS = (
    *("max_target_seqs", "num_alignments", "num_descriptions", "line_length", "show_gis"),
    *("sorthits", "sorthsps"),
)
DEFAULT_SUBJECT_LIMIT, DEFAULT_ALIGNMENT_LIMIT = 500, 250

_UNSUPPORTED_OPTIONS = {
    "remote": "it searches at NCBI",
    "entrez_query": "it searches at NCBI",
    "subject": "it searches a FASTA file",
    "import_search_strategy": "it can name another database or query",
}
_UNSHARDABLE_OPTIONS = {
    **dict.fromkeys(
        ("culling_limit", "best_hit_overhang", "best_hit_score_edge"), "compares subjects with each other"
    ),
    "parse_deflines": "makes BLAST omit the queries' sequences from its archives",
    "num_iterations": "builds each round from the hits of the full database",
    **dict.fromkeys(GI_OPTIONS, "selects sequences that cannot be counted by shard"),
    **dict.fromkeys(("db_soft_mask", "db_hard_mask", "use_index"), "applies to the full database"),
    **dict.fromkeys(
        (*PROFILE_OPTIONS, "phi_pattern", "html", *OUTPUT_FILE_OPTIONS), "needs a single BLAST run"
    ),
}
_NEUTRAL_VALUES = {"culling_limit": "0", "num_iterations": "1", "use_index": "false"}


@dataclass(frozen=True)
class BlastCommand:
    # A name on PATH, or a path.
    program: str
    # The value of a flag is None.
    options: Mapping[str, str | None]

    @classmethod
    def from_words(cls, words: Sequence[str]) -> BlastCommand:
        parsed = parse_blast_words(words)
        if len(parsed.program) != 1:
            raise SearchError(
                "The command must be one BLAST program and its options, as in: blastn -db nt -query q.fa"
            )
        options = {
            name: (" ".join(values) if name == "outfmt" else parsed.get_value(name)) if values else None
            for name, values in parsed.values.items()
        }
        command = cls(parsed.program[0], options)
        command.validate()
        return command

    def validate(self) -> None:
        if self.program_name not in DATABASE_TYPES:
            raise SearchError(
                f"{quote_text(self.program)} is not a BLAST+ search program. Use one of: "
                f"{', '.join(DATABASE_TYPES)}."
            )
        for name in sorted(self.options.keys() & _UNSUPPORTED_OPTIONS):
            raise SearchError(f"-{name} cannot be used: {_UNSUPPORTED_OPTIONS[name]}, not in the store.")
        for name in (
            "db",
            "query",
            "out",
            "outfmt",
            "num_threads",
            *TAXID_OPTIONS,
            *INPUT_FILE_OPTIONS,
            *OUTPUT_FILE_OPTIONS,
        ):
            if name in self.options and not self.options[name]:
                raise SearchError(f"-{name} needs a value.")
        filters = [name for name in (*TAXID_OPTIONS, *SEQID_OPTIONS, *GI_OPTIONS) if name in self.options]
        if len(filters) > 1:
            raise SearchError(f"-{filters[0]} and -{filters[1]} cannot be used together.")
        formats.get_format_number(self.outfmt)

    def to_arguments(self) -> list[str]:
        pairs = (
            [f"-{name}"] if value is None else [f"-{name}", value] for name, value in self.options.items()
        )
        return [self.program, *(word for pair in pairs for word in pair)]

    def with_options(self, **options: str | None) -> BlastCommand:
        return replace(self, options={**self.options, **options})

    def without_options(self, *names: str) -> BlastCommand:
        return replace(
            self, options={name: value for name, value in self.options.items() if name not in names}
        )

    def without_filter(self) -> BlastCommand:
        return self.without_options(self.filter_option or "", "no_taxid_expansion")

    def get_integer(self, name: str, default: int, minimum: int = 0) -> int:
        if name not in self.options:
            return default
        value = self.options[name] or ""
        if not (value.isascii() and value.isdecimal() and len(value) < 11 and int(value) >= minimum):
            raise SearchError(f"-{name} must be an integer of at least {minimum}, not {quote_text(value)}.")
        return int(value)

    @property
    def program_name(self) -> str:
        return Path(self.program).name.removesuffix("+")  # Debian installs rpsblast as rpsblast+.

    @property
    def outfmt(self) -> str:
        return self.options.get("outfmt") or "0"

    @property
    def filter_option(self) -> str | None:
        """The option that filters the database by taxon or by sequence id."""
        return next((name for name in (*TAXID_OPTIONS, *SEQID_OPTIONS) if name in self.options), None)

    @property
    def reads_queries(self) -> bool:
        return not self.options.keys() & PROFILE_OPTIONS

    @property
    def subject_limit(self) -> int:
        """The number of subjects that BLAST keeps for each query."""
        if "max_target_seqs" in self.options:
            return self.get_integer("max_target_seqs", 0, minimum=1)
        if formats.get_format_number(self.outfmt) not in formats.PAIRWISE_FORMATS:
            return self.get_integer("num_alignments", DEFAULT_SUBJECT_LIMIT, minimum=1)
        description_limit = self.get_integer("num_descriptions", DEFAULT_SUBJECT_LIMIT)
        return max(description_limit, self.get_integer("num_alignments", DEFAULT_ALIGNMENT_LIMIT), 1)

    @property
    def depends_on_adaptive_batches(self) -> bool:
        """blastn sizes its internal batches by their hits, and the linking of HSPs depends on the batch."""
        links_hsps = "ungapped" in self.options or (self.options.get("sum_stats") or "f")[0] in "tTyY1"
        return self.program_name == "blastn" and links_hsps

    def get_unshardable_reason(self) -> str:
        """Return why the results of shards cannot be merged exactly, or an empty string."""
        for name, reason in _UNSHARDABLE_OPTIONS.items():
            if name in self.options and (self.options[name] or "").lower() != _NEUTRAL_VALUES.get(name):
                return f"-{name} {reason}"
        if self.depends_on_adaptive_batches:
            return "with -ungapped or -sum_stats, blastn's e-values depend on how it groups the queries"
        if self.program_name not in SHARDABLE_PROGRAMS:
            return f"the statistics of {self.program_name} depend on the full database"
        return ""

    def can_split_queries(self, outfmts: Collection[str]) -> bool:
        syntaxes = [formats.SYNTAXES.get(formats.get_format_number(outfmt)) for outfmt in outfmts]
        needs_single_run = self.options.keys() & {
            "html",
            "phi_pattern",
            *PROFILE_OPTIONS,
            *OUTPUT_FILE_OPTIONS,
        }
        return not (needs_single_run or self.depends_on_adaptive_batches) and all(
            syntax and syntax.is_joinable for syntax in syntaxes
        )
