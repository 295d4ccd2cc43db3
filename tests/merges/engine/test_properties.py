"""Property tests on random searches. Small chunks, windows and pages exercise every boundary."""

import random
from dataclasses import dataclass
from itertools import pairwise

import pytest

from merges.engine.blast_options import parse_blast_options
from merges.engine.columns import LABELS
from merges.engine.exceptions import MergeError
from merges.engine.outfmt import parse_outfmt
from merges.engine.search_plan import plan_search
from tests.merges.engine.tables import build_format_7, merge_tables
from tests.support.fuzz import ROUNDS

SUBJECT_COUNT = 24
FORMAT_NUMBERS = [6, 7, 10, 20]
REQUIRED_COLUMNS = ["qseqid", "sseqid", "evalue", "bitscore", "score"]


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr("merges.engine.tables.chunks.CHUNK_BYTES", 700)
    monkeypatch.setattr("merges.engine.tables.merge.WINDOW_SIZE", 25)
    monkeypatch.setattr("merges.engine.tables.rendering.PAGE_BYTES", 400)
    monkeypatch.setattr("merges.engine.tables.named_queries._MAX_PENDING_NAMES", 3)
    monkeypatch.setattr("merges.engine.tables.byte_store._MAX_READ_GAP_BYTES", 60)


@dataclass
class Search:
    format_number: int
    columns: list
    hits: dict  # For each query, its subjects' numbers and their rows' raw scores.

    @classmethod
    def generate(cls, rng):
        columns = [
            *REQUIRED_COLUMNS,
            *rng.sample(["stitle", "pident", "qframe", "sstrand", "qstart"], rng.randint(0, 5)),
        ]
        rng.shuffle(columns)
        hits = {
            f"{rng.choice(['q', 'read_number_'])}{query}": {
                subject: sorted(rng.choices([20, 21, 90, 400, 401, 70_000], k=rng.choice([1, 1, 3])))[::-1]
                for subject in rng.sample(range(SUBJECT_COUNT), rng.choice([0, 1, 3, SUBJECT_COUNT]))
            }
            for query in rng.sample(range(99), rng.randint(1, 6))
        }
        return cls(rng.choice(FORMAT_NUMBERS), columns, hits)

    @property
    def outfmt(self):
        return " ".join([str(self.format_number), *self.columns])

    @property
    def delimiter(self):
        return "\t" if self.format_number < 10 else ","

    @property
    def fasta(self):
        return "".join(f">{query}\nACGT\n" for query in self.hits).encode()

    def render(self, subjects=range(SUBJECT_COUNT), limit=500, columns=None):
        columns, blocks = columns or self.columns, []
        for query, hits in self.hits.items():
            ranked = sorted((hits[subject][0], subject) for subject in hits if subject in subjects)[::-1]
            cells = [
                _build_cells(query, subject, raw_score)
                for _, subject in ranked[:limit]
                for raw_score in hits[subject]
            ]
            blocks.append(
                (query, b"".join(self._render_line(row[name] for name in columns) for row in cells))
            )
        if self.format_number == 7:
            return build_format_7(blocks, ", ".join(LABELS[name] for name in columns))
        return (self._render_line(columns) if self.format_number == 20 else b"") + b"".join(
            rows for _, rows in blocks
        )

    def render_shards(self, rng):
        bounds = [0, *sorted(rng.choices(range(SUBJECT_COUNT), k=rng.randint(1, 4))), SUBJECT_COUNT]
        return [self.render(range(start, end)) for start, end in pairwise(bounds)]

    def _render_line(self, cells):
        return (self.delimiter.join(cells) + "\n").encode()


def _build_cells(query, subject, raw_score):
    evalue, bit_score = 1e9 * 4.0**-raw_score, raw_score * 1.9
    return {
        "qseqid": query,
        "sseqid": f"ref|NR_{subject**3}.1|",
        "evalue": f"{evalue:.2e}" if evalue > 1e-180 else "0.0",
        "bitscore": f"{bit_score:.1f}"
        if bit_score < 100
        else f"{bit_score:.0f}"
        if bit_score < 1e5
        else f"{bit_score:.3e}",
        "score": str(raw_score),
        "stitle": "gène #1" + ", partial" * (subject % 3),
        "pident": "97.500",
        "qframe": str(subject % 3 - 3),
        "sstrand": "plus",
        "qstart": str(raw_score + subject),
    }


@pytest.mark.parametrize("seed", range(25))
def test_merge_returns_single_shard_unchanged(seed):
    search = Search.generate(random.Random(seed))
    assert merge_tables(search.render(), outfmt=search.outfmt).text == search.render()


@pytest.mark.parametrize("seed", range(60))
def test_merge_of_any_split_equals_unsharded_result(seed):
    rng = random.Random(seed)
    search, limit = Search.generate(rng), rng.choice([1, 2, 10, 500])
    kept_columns = [name for name in search.columns if name == "sseqid" or seed % 2 or rng.random() < 0.7]
    dropped_columns = tuple(name for name in search.columns if name not in kept_columns)
    options = {"max_target_seqs": limit, "query": search.fasta, "drop_columns": dropped_columns}
    result = merge_tables(*search.render_shards(rng), outfmt=search.outfmt, **options)
    assert (result.text, result.warnings) == (search.render(limit=limit, columns=kept_columns), "")
    assert result.report["subjects_in"] == sum(map(len, search.hits.values()))
    assert result.report["subjects_out"] == sum(min(len(hits), limit) for hits in search.hits.values())


@pytest.mark.parametrize("seed", range(15))
def test_merge_of_concatenated_format_7_equals_unsharded_result(seed):
    rng = random.Random(seed)
    search = Search.generate(rng)
    search.format_number = 7
    assert merge_tables(b"".join(search.render_shards(rng)), outfmt=None).text == search.render()


@pytest.mark.parametrize("seed", range(15))
def test_tie_order_restores_database_order_for_shuffled_shards(seed):
    rng = random.Random(seed)
    search = Search.generate(rng)
    shards = search.render_shards(rng)
    rng.shuffle(shards)
    tie_order = "".join(f"NR_{subject**3}\n" for subject in reversed(range(SUBJECT_COUNT))).encode()
    result = merge_tables(
        *shards, outfmt=search.outfmt, query=search.fasta, tie_order=tie_order, max_target_seqs=5
    )
    assert result.text == search.render(limit=5)


@pytest.mark.parametrize("seed", range(25))
def test_inferred_query_order_is_consistent_with_every_shard(seed):
    rng = random.Random(seed)
    names = [f"q{number}" for number in rng.sample(range(99), 12)]
    shard_orders = [[name for name in names if rng.random() < 0.4] for _ in range(4)]
    shards = [
        "".join(f"{name}\ts{index}\t0.0\t700\n" for name in shard_order).encode()
        for index, shard_order in enumerate(shard_orders)
    ]
    order = list(dict.fromkeys(merge_tables(*shards).get_column(0).split()))
    assert [[name for name in order if name in shard_order] for shard_order in shard_orders] == shard_orders


SPLICES = [
    b"",
    b"\n",
    b"\t",
    b",",
    b"#",
    b"# ",
    b"\r",
    b"\xff",
    b"e",
    b"-",
    b'"',
    b" ",
    b"9" * 40,
    b"# Query:",
]


def corrupt_bytes(rng, text):
    for _ in range(rng.randint(1, 3)):
        start, copy_start = rng.randint(0, len(text)), rng.randint(0, len(text))
        splice = rng.choice([*SPLICES, text[copy_start : copy_start + 80]])
        text = text[:start] + splice + text[start + rng.choice([0, 0, 1, 5, 90]) :]
    return text


def extract_lines_with_subject(text):
    return sorted(line for line in text.replace(b"\r\n", b"\n").split(b"\n") if b"ref|" in line)


def is_comment(line, delimiter):
    return line.startswith(b"# ") or (line.startswith(b"#") and delimiter not in line)


def merge_corrupt_tables(seed):
    """Merge corrupted shards, and assert that no row is lost if they are accepted.

    Return the format number and the number of rows compared, which is None if the shards were rejected.
    """
    rng = random.Random(seed)
    search = Search.generate(rng)
    shards = search.render_shards(rng)
    shards[-1] = corrupt_bytes(rng, shards[-1])
    shards = rng.choice([shards, shards[::-1], [b"".join(shards)]])
    try:
        result = merge_tables(
            *shards, outfmt=rng.choice([search.outfmt, None]), ties=rng.choice(["blast", "accession"])
        )
    except MergeError:
        return search.format_number, None
    input_lines, output_lines = map(extract_lines_with_subject, (b"\n".join(shards), result.text))
    # Corruption can copy a subject id into a comment. Format 7 keeps only the first shard's comments.
    input_rows, output_rows = (
        [line for line in lines if not is_comment(line, search.delimiter.encode())]
        for lines in (input_lines, output_lines)
    )
    assert input_rows == output_rows
    if search.format_number != 7:
        assert input_lines == output_lines or "comments such as" in result.warnings
    assert result.report["rows_in"] == result.report["rows_out"]
    return search.format_number, len(input_rows)


def test_merge_rejects_corrupt_table_or_preserves_all_rows():
    outcomes = [merge_corrupt_tables(seed) for seed in range(ROUNDS // 5)]
    assert {format_number for format_number, row_count in outcomes if row_count} == set(FORMAT_NUMBERS)
    assert {format_number for format_number, row_count in outcomes if row_count is None} == set(
        FORMAT_NUMBERS
    )


def test_corrupt_options_are_rejected_or_round_trip():
    rng, parsed_count = random.Random(0), 0
    for _ in range(ROUNDS * 2):
        command = corrupt_bytes(
            rng, b"blastn -query q.fa -max_target_seqs 5 -outfmt '10 delim=; std -pident stitle'"
        )
        try:
            outfmt = parse_blast_options(command.decode("latin-1")).outfmt
            plan = plan_search(command.decode("latin-1"), ["a", "b"])
        except MergeError:
            continue
        parsed_count += 1
        assert parse_outfmt(str(outfmt)).is_compatible_with(outfmt)
        planned_columns = parse_outfmt(plan.outfmt).columns
        assert tuple(name for name in planned_columns if name not in plan.added_columns) == outfmt.columns
    assert parsed_count > 100
