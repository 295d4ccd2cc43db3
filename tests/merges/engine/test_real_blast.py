"""Merged shard results equal an unsharded search, with real BLAST+ and sequence data from Debian."""

import gzip
import json
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from io import BytesIO, StringIO
from itertools import groupby
from pathlib import Path

import pytest
from Bio import Blast, SearchIO

from databases.blastdb.shards import split_into_shards
from databases.blastdb.volumes import inspect_volumes
from merges.cli import main
from merges.engine.search_plan import plan_search

PROTEIN_DIRECTORY = Path("/usr/share/doc/mmseqs2/example-data")
RRNA_DATABASE = "/usr/share/ncbi/data/SSURef_93.fasta"
SHARD_COUNT = 4
# BLAST limits candidates in each shard separately, so use a limit that no search reaches.
HIGH_LIMIT = "-max_target_seqs 5000"
EDGE_CASE_QUERIES = (
    ">no_hits <odd> & #, title\nACGTTGACTGATCGATTTTAGCGCGATATCGGGATAGC\n>masked\n" + "N" * 40 + "\n"
)
CUSTOM_COLUMNS = "sseqid staxids sstrand pident evalue bitscore qstart qend sstart send qseq sseq"
CODONS = dict(
    zip(
        "ACDEFGHIKLMNPQRSTVWY",
        re.findall("...", "GCTTGTGATGAATTTGGTCATATTAAACTGATGAATCCGCAGCGTTCTACCGTTTGGTAT"),
        strict=True,
    )
)


def run_command(command, cwd, **kwargs):
    return subprocess.run(shlex.split(command), cwd=cwd, check=True, capture_output=True, **kwargs).stdout


def parse_fasta(text):
    return [
        (part.partition("\n")[0], "".join(part.split("\n")[1:])) for part in ("\n" + text).split("\n>")[1:]
    ]


def format_fasta(records):
    return "".join(f">{title}\n{sequence}\n" for title, sequence in records)


def back_translate(records):
    return [
        (title, "".join(CODONS.get(residue, "NNN") for residue in sequence)) for title, sequence in records
    ]


@dataclass
class BlastWorkspace:
    directory: Path
    shards: dict
    cached_results: dict

    def run_search(self, command, db):
        if (command, db) not in self.cached_results:
            self.cached_results[command, db] = run_command(f"{command} -db {db}", self.directory)
        return self.cached_results[command, db]

    def build_database(self, db, dbtype, records, volume_size, id_option="-parse_seqids"):
        (self.directory / f"{db}.fa").write_text(format_fasta(records))
        command = f"makeblastdb -in {db}.fa -out {db} -dbtype {dbtype} {id_option} -taxid 562"
        run_command(f"{command} -max_file_sz {volume_size}", self.directory)
        sizes = {
            path.name: path.stat().st_size for path in self.directory.glob(f"{db}.*") if path.suffix != ".fa"
        }
        volumes = inspect_volumes(
            db,
            sizes,
            lambda name, offset, length: (self.directory / name).read_bytes()[offset : offset + length],
        )
        shard_directory = self.directory / "shards" / db
        shard_directory.mkdir(parents=True)
        self.shards[db] = []
        for shard in split_into_shards(db, volumes, sizes, SHARD_COUNT):
            (shard_directory / shard.alias_name).write_bytes(shard.render_alias())
            self.shards[db].append(f"shards/{db}/{shard.name}")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = BlastWorkspace(tmp_path_factory.mktemp("blast"), {}, {})
    with subprocess.Popen(
        ["blastdbcmd", "-db", RRNA_DATABASE, "-entry", "all"], stdout=subprocess.PIPE
    ) as dump:
        rrna = parse_fasta(dump.stdout.read(2_000_000).decode())[:-1]
        dump.kill()
    rrna = [(f"R{index}.1 {title}", sequence) for index, (title, sequence) in enumerate(rrna[:700])]
    proteins = parse_fasta(gzip.decompress((PROTEIN_DIRECTORY / "DB.fasta.gz").read_bytes()).decode())
    proteins = [record for record in proteins if len(record[1]) < 700]
    # Complete families, so that every shard has strong hits as well as weak background hits.
    families = [
        record for record in proteins if re.search("ribosomal protein L2 |Cytochrome b |GTPase", record[0])
    ]
    proteins = sorted({*proteins[:900], *families[:200]}, key=lambda record: record[0].split()[0][::-1])
    workspace.build_database("rrna", "nucl", rrna, "45KB")
    workspace.build_database("prot", "prot", proteins, "60KB")
    workspace.build_database("cds", "nucl", back_translate(proteins), "45KB")
    chimera = ("chimera", rrna[5][1][500:750] + rrna[5][1][100:350])
    reads = [(f"read{index}", rrna[index][1][index % 300 :][:250]) for index in range(3, 700, 140)]
    (workspace.directory / "rrna.q").write_text(
        format_fasta(reads[:2]) + EDGE_CASE_QUERIES + format_fasta([chimera, *reads[2:]])
    )
    queries = [
        (f"p{index}", sequence[:300])
        for index, (_, sequence) in enumerate([*families[:200:50], *proteins[:2]])
    ]
    (workspace.directory / "prot.q").write_text(format_fasta(queries))
    (workspace.directory / "cds.q").write_text(format_fasta(back_translate(queries[:4])))
    return workspace


def search_and_merge(workspace, tmp_path, command, dbs, *options):
    files = [tmp_path / f"shard_{index:02}.out" for index in range(len(dbs))]
    for file, db in zip(files, dbs, strict=True):
        file.write_bytes(workspace.run_search(command, db))
    return run_merge(tmp_path, *files, *options)


def run_merge(tmp_path, *arguments):
    output, report = tmp_path / "merged", tmp_path / "report.json"
    assert not main([*map(str, arguments), "-o", str(output), "--report", str(report)])
    return output.read_bytes(), json.loads(report.read_text())


def strip_database_names(result):
    return re.sub(rb"(# Database: |<BlastOutput_db>)[^<\n]*", rb"\1", result).splitlines(keepends=True)


def parse_rows(table):
    return [line.split("\t") for line in table.decode().splitlines()]


XML_SEARCHES = {
    "blastn": ("blastn -query rrna.q", "rrna"),
    "blastp": ("blastp -query prot.q", "prot"),
    "blastx": ("blastx -query cds.q", "prot"),
    "tblastn": ("tblastn -query prot.q", "cds"),
}


@pytest.mark.parametrize("program", XML_SEARCHES)
def test_merged_xml_equals_unsharded_search(workspace, tmp_path, program):
    search, db = XML_SEARCHES[program]
    command = f"{search} -outfmt 5 {HIGH_LIMIT}"
    result, report = search_and_merge(
        workspace, tmp_path, command, workspace.shards[db], "--max-target-seqs", 5000
    )
    assert all(workspace.run_search(command, shard).count(b"<Hit>") > 10 for shard in workspace.shards[db])
    assert strip_database_names(result) == strip_database_names(workspace.run_search(command, db))
    assert report["warnings"] == []


@pytest.mark.parametrize("program", ["blastn", "blastp"])
def test_limited_xml_contains_best_hits_of_unsharded_search(workspace, tmp_path, program):
    search, db = XML_SEARCHES[program]
    command = f"{search} -outfmt 5 {HIGH_LIMIT}"
    result, _ = search_and_merge(workspace, tmp_path, command, workspace.shards[db], "--max-target-seqs", 9)
    excess_hits_pattern = rb"(?s)<Hit>\n  <Hit_num>\d\d+<.*?</Hit>\n"
    assert strip_database_names(result) == strip_database_names(
        re.sub(excess_hits_pattern, b"", workspace.run_search(command, db))
    )
    assert max(len(record) for record in Blast.parse(BytesIO(result))) == 9


def test_merge_renumbers_queries_across_batches(workspace, tmp_path):
    queries = parse_fasta((workspace.directory / "rrna.q").read_text())
    for shard, db in enumerate(workspace.shards["rrna"]):
        (tmp_path / f"shard_{shard:02}").mkdir()
        for batch, part in enumerate([queries[:1], queries[1:5], queries[5:]]):
            result = run_command(
                f"blastn -db {db} -outfmt 5 {HIGH_LIMIT}",
                workspace.directory,
                input=format_fasta(part).encode(),
            )
            (tmp_path / f"shard_{shard:02}/batch_{batch:03}-blastn.out.gz").write_bytes(
                gzip.compress(result, 1)
            )
    result, _ = run_merge(tmp_path, tmp_path, "--max-target-seqs", 5000)
    assert strip_database_names(result) == strip_database_names(
        workspace.run_search(f"blastn -query rrna.q -outfmt 5 {HIGH_LIMIT}", "rrna")
    )


def test_xml_ordinal_ids_equal_unsharded_search(workspace, tmp_path):
    workspace.build_database(
        "plain",
        "nucl",
        parse_fasta((workspace.directory / "rrna.fa").read_text())[:200],
        "15KB",
        id_option="",
    )
    command = f"blastn -query rrna.q -outfmt 5 {HIGH_LIMIT}"
    result, report = search_and_merge(workspace, tmp_path, command, workspace.shards["plain"])
    assert b"<Hit_id>gnl|BL_ORD_ID|19" in result
    assert (strip_database_names(result), report["warnings"]) == (
        strip_database_names(workspace.run_search(command, "plain")),
        [],
    )


def list_volumes(workspace, db):
    return sorted(path.stem for path in workspace.directory.glob(f"{db}.*.?in"))


def test_merge_ranks_by_score_for_per_shard_statistics(workspace, tmp_path):
    command = f"blastn -query rrna.q -outfmt 5 {HIGH_LIMIT}"
    result, report = search_and_merge(
        workspace, tmp_path, command, list_volumes(workspace, "rrna"), "--max-target-seqs", 5000
    )
    unsharded = workspace.run_search(command, "rrna")
    compared_pattern = rb"<(?:Hit_id|Statistics_db-num|Statistics_db-len)>.*"
    assert re.findall(compared_pattern, result) == re.findall(compared_pattern, unsharded)
    assert ["own statistics" in warning and "score" in warning for warning in report["warnings"]] == [True]


def test_dbsize_makes_protein_evalues_comparable(workspace, tmp_path):
    unsharded = workspace.run_search(f"blastp -query prot.q -outfmt 5 {HIGH_LIMIT}", "prot")
    letter_count = int(re.search(rb"db-len>(\d+)", unsharded)[1])
    command = f"blastp -query prot.q -outfmt 5 {HIGH_LIMIT} -dbsize {letter_count}"
    result, report = search_and_merge(workspace, tmp_path, command, list_volumes(workspace, "prot"))
    compared_pattern = rb"<(?:Hit_id|Hsp_evalue)>.*"
    assert re.findall(compared_pattern, result) == re.findall(compared_pattern, unsharded)
    assert not any("own statistics" in warning for warning in report["warnings"])


def test_merge_detects_missing_last_shard_from_statistics(workspace, tmp_path):
    _, report = search_and_merge(
        workspace, tmp_path, f"blastp -query prot.q -outfmt 5 {HIGH_LIMIT}", workspace.shards["prot"][:-1]
    )
    assert ["a shard is missing" in warning for warning in report["warnings"]] == [True]


@pytest.mark.parametrize(
    "outfmt", ["6", "7", "10", f"7 {CUSTOM_COLUMNS}", "6 delim=@ bitscore stitle std score"]
)
def test_merged_blastn_table_equals_unsharded_search(workspace, tmp_path, outfmt):
    command = f"blastn -query rrna.q -outfmt '{outfmt}' {HIGH_LIMIT}"
    result, _ = search_and_merge(
        workspace, tmp_path, command, workspace.shards["rrna"], "--blast-options", command
    )
    assert result.count(b"\n") > 500
    assert strip_database_names(result) == strip_database_names(workspace.run_search(command, "rrna"))


def test_limited_table_contains_all_rows_of_best_subjects(workspace, tmp_path):
    command = f"blastn -query rrna.q -outfmt '6' {HIGH_LIMIT}"
    result, _ = search_and_merge(
        workspace, tmp_path, command, workspace.shards["rrna"], "--max-target-seqs", 10
    )
    expected = []
    for _, query_rows in groupby(parse_rows(workspace.run_search(command, "rrna")), key=lambda row: row[0]):
        subjects = [list(hsps) for _, hsps in groupby(query_rows, key=lambda row: row[1])]
        expected += [row for hsps in subjects[:10] for row in hsps]
    assert len(expected) > len({(row[0], row[1]) for row in expected})
    assert parse_rows(result) == expected


def test_biopython_parses_merged_format_7(workspace, tmp_path):
    command = f"blastn -query rrna.q -outfmt '7' {HIGH_LIMIT}"
    result, _ = search_and_merge(
        workspace, tmp_path, command, workspace.shards["rrna"], "--max-target-seqs", 10
    )
    queries = SearchIO.parse(StringIO(result.decode()), "blast-tab", comments=True)
    assert [len(query) for query in queries] == [10, 10, 0, 0, 10, 10, 10, 10]


@pytest.mark.parametrize("program", ["blastp", "blastx", "tblastn"])
def test_protein_tables_differ_only_in_order_of_equal_evalues(workspace, tmp_path, program):
    search, db = XML_SEARCHES[program]
    command = f"{search} -outfmt '6 std score' {HIGH_LIMIT}"
    result, _ = search_and_merge(
        workspace, tmp_path, command, workspace.shards[db], "--blast-options", command
    )

    def group_by_printed_evalue(table):
        subjects = [list(hsps) for _, hsps in groupby(parse_rows(table), key=lambda row: row[:2])]
        runs = groupby(subjects, key=lambda hsps: (hsps[0][0], hsps[0][10]))
        return [(key, sorted(tied)) for key, tied in runs]

    assert group_by_printed_evalue(result) == group_by_printed_evalue(workspace.run_search(command, db))


@pytest.mark.parametrize("outfmt", ["6 pident stitle", f"7 {CUSTOM_COLUMNS}"])
def test_planned_commands_reproduce_unsharded_search(workspace, tmp_path, outfmt):
    search = f"blastn -query rrna.q {HIGH_LIMIT} -outfmt '{outfmt}'"
    plan = plan_search(
        f"{search} -out {tmp_path}/merged", workspace.shards["rrna"], str(tmp_path / "results")
    )
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    subprocess.run(
        ["bash", "-ec", plan.to_shell_script()], cwd=workspace.directory, env={"PATH": path}, check=True
    )
    assert strip_database_names((tmp_path / "merged").read_bytes()) == strip_database_names(
        workspace.run_search(search, "rrna")
    )
