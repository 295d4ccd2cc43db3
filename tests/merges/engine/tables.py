"""Builders for small tables, and an in-memory merge of them."""

import io
from dataclasses import dataclass

from merges.engine.inputs import InputFile, create_shard_per_file
from merges.engine.merge import merge
from merges.engine.options import MergeOptions

SHORT_OUTFMT = "6 qseqid sseqid evalue bitscore"
SHORT_FIELDS = "query id, subject id, evalue, bit score"


def build_table(*rows):
    """Join `rows` into a table, replacing spaces with tabs."""
    return "".join(row.replace(" ", "\t") + "\n" for row in rows).encode()


def build_std_row(query, subject, evalue="1e-50", bit_score="200"):
    return f"{query} {subject} 98.500 200 3 0 1 200 11 210 {evalue} {bit_score}"


def build_format_7(queries, fields=SHORT_FIELDS, program="BLASTN 2.16.0+", database="nt"):
    """Build a format 7 file from `queries`, which are pairs of title and rows."""
    text = b""
    for title, rows in queries:
        text += f"# {program}\n# Query: {title}\n# Database: {database}\n".encode()
        text += f"# Fields: {fields}\n".encode() if rows else b""
        text += b"# %d hits found\n" % rows.count(b"\n") + rows
    return text + b"# BLAST processed %d queries\n" % len(queries)


def create_memory_input(name, content):
    return InputFile(name, len(content), lambda: io.BytesIO(content))


@dataclass
class MergeResult:
    text: bytes
    report: dict

    @property
    def warnings(self):
        return " ".join(self.report["warnings"])

    def get_column(self, index):
        rows = [line for line in self.text.decode().splitlines() if not line.startswith("#")]
        return " ".join(row.split("\t")[index] for row in rows)


def merge_tables(*shards, outfmt=SHORT_OUTFMT, **options):
    """Merge `shards`, which are named a, b, c and so on."""
    for name in options.keys() & {"query", "tie_order"}:
        options[name] = create_memory_input(name, options[name])
    files = [create_memory_input(chr(ord("a") + index), shard) for index, shard in enumerate(shards)]
    output = io.BytesIO()
    report = merge(create_shard_per_file(files), output, MergeOptions(outfmt=outfmt, **options))
    return MergeResult(output.getvalue(), report.to_json())
