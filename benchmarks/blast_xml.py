"""Generate synthetic results in the XML format of BLAST+, for benchmarks and tests."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

QUERY_LENGTH = 300
LENGTH_ADJUSTMENT = 20
SEQUENCES_PER_SHARD = 100
LETTERS_PER_SHARD = 50_000


@dataclass(frozen=True)
class Hit:
    name: str
    evalue: float
    score: int
    hsps: int = 1
    length: int = 10


@dataclass(frozen=True)
class Query:
    title: str
    hits: Iterable[Hit]


def render_document(
    queries: Iterable[Query], db: str = "db", shard_count: int = 2, searched_shard_count: int = 1
) -> bytes:
    return "".join(generate_fragments(queries, db, shard_count, searched_shard_count)).encode()


def generate_fragments(
    queries: Iterable[Query], db: str, shard_count: int, searched_shard_count: int = 1
) -> Iterator[str]:
    """Yield the XML of a search of `searched_shard_count` out of `shard_count` equal shards of `db`.

    The effective search space is that of the full database.
    """
    effective_shard_length = LETTERS_PER_SHARD - SEQUENCES_PER_SHARD * LENGTH_ADJUSTMENT
    statistics = {
        "db-num": searched_shard_count * SEQUENCES_PER_SHARD,
        "db-len": searched_shard_count * LETTERS_PER_SHARD,
        "hsp-len": LENGTH_ADJUSTMENT,
        "eff-space": (QUERY_LENGTH - LENGTH_ADJUSTMENT) * shard_count * effective_shard_length,
        "kappa": 0.041,
        "lambda": 0.267,
        "entropy": 0.14,
    }
    footer = "</Iteration_hits>\n  <Iteration_stat>\n    <Statistics>\n"
    footer += _render_elements(6, "Statistics", statistics) + "    </Statistics>\n  </Iteration_stat>\n"
    for query_number, query in enumerate(queries, start=1):
        fields = {"query-ID": f"Query_{query_number}", "query-def": query.title, "query-len": QUERY_LENGTH}
        if query_number == 1:
            yield _render_header({"db": db, **fields})
        elements = _render_elements(2, "Iteration", {"iter-num": query_number, **fields})
        yield f"<Iteration>\n{elements}<Iteration_hits>\n"
        hit_number = 0
        for hit_number, hit in enumerate(query.hits, start=1):
            yield _render_hit(hit_number, hit)
        message = "" if hit_number else _render_elements(2, "Iteration", {"message": "No hits found"})
        yield f"{footer}{message}</Iteration>\n"
    yield "</BlastOutput_iterations>\n</BlastOutput>\n\n"


def _render_elements(indent: int, prefix: str, fields: Mapping[str, object]) -> str:
    return "".join(
        f"{' ' * indent}<{prefix}_{tag}>{value}</{prefix}_{tag}>\n" for tag, value in fields.items()
    )


def _render_header(fields: dict[str, object]) -> str:
    program = {"program": "blastp", "version": "BLASTP 2.12.0+", "reference": "Altschul et al."}
    parameters = {"matrix": "BLOSUM62", "expect": 10, "gap-open": 11, "gap-extend": 1, "filter": "F"}
    return (
        '<?xml version="1.0"?>\n<!DOCTYPE BlastOutput PUBLIC "-//NCBI//NCBI BlastOutput/EN" '
        '"http://www.ncbi.nlm.nih.gov/dtd/NCBI_BlastOutput.dtd">\n<BlastOutput>\n'
        f"{_render_elements(2, 'BlastOutput', program | fields)}  <BlastOutput_param>\n    <Parameters>\n"
        f"{_render_elements(6, 'Parameters', parameters)}    </Parameters>\n  </BlastOutput_param>\n"
        "<BlastOutput_iterations>\n"
    )


def _render_hit(hit_number: int, hit: Hit) -> str:
    fields = {"num": hit_number, "id": hit.name, "def": "a subject", "accession": hit.name, "len": 500}
    hsps = "".join(_render_hsp(hsp_number, hit) for hsp_number in range(1, hit.hsps + 1))
    return f"<Hit>\n{_render_elements(2, 'Hit', fields)}  <Hit_hsps>\n{hsps}  </Hit_hsps>\n</Hit>\n"


def _render_hsp(hsp_number: int, hit: Hit) -> str:
    score = hit.score // hsp_number
    sequence = ("MKVLAAGIWT" * (hit.length // 10 + 1))[: hit.length]
    fields = {
        "num": hsp_number,
        "bit-score": f"{score * 0.385 + 4.6:g}",
        "score": score,
        "evalue": f"{hit.evalue * hsp_number:g}",
        **{"query-from": 1, "query-to": hit.length, "hit-from": 1, "hit-to": hit.length},
        **{"query-frame": 0, "hit-frame": 0, "identity": hit.length, "positive": hit.length, "gaps": 0},
        **{"align-len": hit.length, "qseq": sequence, "hseq": sequence, "midline": sequence},
    }
    return f"    <Hsp>\n{_render_elements(6, 'Hsp', fields)}    </Hsp>\n"
