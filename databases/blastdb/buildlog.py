"""Classifies the output of makeblastdb."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

MAX_KEPT_LINES = 2000
MAX_KEPT_LINE_LENGTH = 1000
MAX_PROBLEM_LINES = 6

# The next line repeats the title.
BAD_CHARACTER_PATTERN = r"Bad char \[0x[0-9A-F]+\] in string at byte"
HARMLESS_LINE_PATTERN = re.compile(
    "|".join(
        [
            r"$",
            r"Building a new DB, current time:",
            r"New DB (name|title):",
            r"Sequence type:",
            r"Keep (MBits|Linkouts):",
            r"Maximum file size:",
            r"Deleted existing \w+ BLAST database",
            r"Adding sequences from FASTA; added \d+ sequences",
            # After these warnings, the record is still stored in full.
            r"(Warning: .*)?FASTA-Reader: Title (ends with at least|is very long)",
            r"(Warning: .*)?FASTA-Reader: (Start of f|F)irst data line in seq is about \d+% ambiguous",
            r"(Warning: .*)?FASTA-Reader: Ignoring FASTA modifier",
            # A byte of a title that is not ASCII, which BLAST will print as '#'.
            r"(Error|Warning): .*Blast-def-line-set\.E\.title$",
            BAD_CHARACTER_PATTERN,
        ]
    )
)


@dataclass(frozen=True)
class BuildLog:
    text: str
    problem_lines: tuple[str, ...]


def read_log(lines: Iterable[bytes]) -> BuildLog:
    """Check every line for problems. Keep the problem lines and the first `MAX_KEPT_LINES` lines."""
    kept_lines: list[str] = []
    problem_lines: list[str] = []
    line_count, line = 0, ""
    for line_count, raw_line in enumerate(lines, 1):
        is_title = re.match(BAD_CHARACTER_PATTERN, line)
        line = raw_line.decode(errors="replace").rstrip()[:MAX_KEPT_LINE_LENGTH]
        is_problem = (
            not (is_title or HARMLESS_LINE_PATTERN.match(line)) and len(problem_lines) < MAX_PROBLEM_LINES
        )
        if is_problem:
            problem_lines.append(line.strip())
        if is_problem or line_count <= MAX_KEPT_LINES:
            kept_lines.append(line)
    if line_count > len(kept_lines):
        kept_lines.append(f"({line_count - len(kept_lines):,} more lines omitted)")
    return BuildLog("\n".join(kept_lines).strip() + "\n", tuple(problem_lines))
