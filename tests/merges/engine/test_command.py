import gzip
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from merges.cli import main
from merges.engine.exceptions import MergeError
from merges.engine.inputs import create_shard_per_file, local_shards
from merges.engine.merge import merge
from merges.engine.output import whole_file
from tests.merges.engine.tables import build_format_7, build_std_row, build_table, create_memory_input

BLASTDEPOT = Path(sys.executable).with_name("blastdepot")
WORSE_ROW = build_table(build_std_row("q", "poor", "1e-9", "50.0"))
BETTER_ROW = build_table(build_std_row("q", "good"))


@pytest.fixture(autouse=True)
def shard_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shard_00.out").write_bytes(WORSE_ROW)
    Path("shard_01.out").write_bytes(BETTER_ROW)


@pytest.fixture
def run_failing_merge(capsys):
    def run_merge(*arguments):
        initial_files = sorted(Path().iterdir())
        assert main(["-o", "out.tsv", "--report", "report.json", *arguments]) == 1
        assert sorted(Path().iterdir()) == initial_files
        return capsys.readouterr().err

    return run_merge


def write_batches(build_text):
    for shard in range(2):
        for batch in range(2):
            path = Path(f"results/shard_{shard:02}/batch_{batch:03}-blastn-nt_shard_{shard:02}.out.gz")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(build_text(shard, batch)))


def build_hit(shard, batch):
    return build_table(build_std_row("Query_1", f"s{shard}{batch}"))


def test_command_merges_stdin_to_stdout_without_django():
    code = "import sys; from merges.cli import main; main(sys.argv[1:]); assert 'django' not in sys.modules"
    process = subprocess.run(
        [sys.executable, "-c", code, "-"], input=WORSE_ROW + BETTER_ROW, capture_output=True
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, BETTER_ROW + WORSE_ROW, b"")


def test_option_validation_does_not_import_numpy():
    code = "import sys, merges.engine.merge as m; m.MergeOptions('6'); assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_command_writes_gzip_output_and_report():
    assert (
        main(
            ["shard_00.out", "-o", "out.tsv.gz", "shard_01.out", "--report", "r.json", "--max-target-seqs=1"]
        )
        == 0
    )
    assert gzip.decompress(Path("out.tsv.gz").read_bytes()) == BETTER_ROW
    report = json.loads(Path("r.json").read_text())
    assert (report["rows_in"], report["rows_out"], report["warnings"]) == (2, 1, [])


def test_blast_options_value_can_start_with_dash(capsysbinary):
    assert main([".", "--blast-options", "-outfmt 6 std -max_target_seqs 1 -culling_limit 2"]) == 0
    output, errors = capsysbinary.readouterr()
    assert output == BETTER_ROW
    assert errors.startswith(b"warning: -culling_limit cannot be merged exactly")


def test_command_merges_batches_sequentially(capsysbinary):
    write_batches(build_hit)
    assert main(["results", "--expect-shards", "2"]) == 0
    assert capsysbinary.readouterr().out == build_hit(1, 0) + build_hit(0, 0) + build_hit(1, 1) + build_hit(
        0, 1
    )


def test_format_7_batches_produce_one_footer(capsysbinary):
    write_batches(
        lambda shard, batch: build_format_7([(f"q{batch}", build_table("q s 0.0 700") * shard * batch)])
    )
    assert main(["results/shard_00", "results/shard_01"]) == 0
    assert capsysbinary.readouterr().out == build_format_7([("q0", b""), ("q1", build_table("q s 0.0 700"))])


def test_command_rejects_missing_batch(run_failing_merge):
    write_batches(build_hit)
    next(Path("results/shard_01").glob("batch_001*")).unlink()
    assert "shard_01: batch_001 is missing" in run_failing_merge("results")


def test_command_rejects_batches_without_query_column(run_failing_merge):
    write_batches(lambda shard, batch: build_table(f"s{shard} 0.0 700"))
    assert "several queries" in run_failing_merge("results", "--outfmt", "6 sseqid evalue bitscore")


def test_command_rejects_gap_in_shard_numbers(run_failing_merge):
    Path("shard_01.out").rename("shard_02.out")
    assert "shard_01 is missing" in run_failing_merge("shard_00.out", "shard_02.out")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.out"], "absent.out: No such file"),
        (["shard_00.out", "./shard_00.out"], "given twice"),
        ([".", "--expect-shards", "3"], "expected 3 shards but found 2"),
        (["shard_00.out", "--expect-shards", "2"], "expected 2 shards but found 1"),
        ([".", "--outfmt", "6 qseqid"], "evalue and bitscore"),
        ([".", "--outfmt", "15"], "JSON"),
        ([".", "--outfmt", "6 std score"], "shard_00.out, line 1"),
        ([".", "--outfmt", "7"], "lacks the comment lines"),
        ([".", "--outfmt", "6", "--blast-options", "-outfmt 10"], "disagrees"),
        ([".", "--strict"], "--tie-order"),
        ([".", "--temp-dir", "absent"], "cannot write a temporary file in absent"),
        ([".", "-o", "absent/out.tsv"], "cannot write absent/out.tsv"),
        ([".", "-o", "shard_01.out"], "already an input"),
        ([".", "-o", "/dev/full"], "cannot write /dev/full: No space left"),
    ],
)
def test_error_names_cause_and_leaves_no_file(run_failing_merge, arguments, message):
    assert message in run_failing_merge(*arguments)


def test_failed_merge_preserves_existing_output(run_failing_merge):
    Path("out.tsv").write_bytes(b"earlier")
    Path("shard_01.out").write_bytes(BETTER_ROW[:-2])
    assert "shard_01.out, line 1: the file is truncated" in run_failing_merge(".")
    assert Path("out.tsv").read_bytes() == b"earlier"


def test_invalid_number_is_usage_error():
    with pytest.raises(SystemExit, match="2"):
        main([".", "--max-target-seqs", "0"])


def test_sigterm_leaves_no_file():
    os.mkfifo("pipe")
    initial_files = sorted(Path().iterdir())
    with (
        subprocess.Popen([BLASTDEPOT, "merge", "pipe", "-o", "out.tsv.gz"]) as process,
        Path("pipe").open("wb"),
    ):
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert sorted(Path().iterdir()) == initial_files


def test_broken_pipe_exits_without_message():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    process = subprocess.run([BLASTDEPOT, "merge", "."], stdout=write_descriptor, stderr=subprocess.PIPE)
    os.close(write_descriptor)
    assert (process.returncode, process.stderr) == (128 + signal.SIGPIPE, b"")


def test_progress_callback_reaches_total_and_can_cancel():
    shards = create_shard_per_file(
        [create_memory_input("a", gzip.compress(WORSE_ROW)), create_memory_input("b", BETTER_ROW)]
    )
    fractions = []
    merge(
        shards,
        io.BytesIO(),
        progress=lambda bytes_read, total_bytes: fractions.append(bytes_read / total_bytes),
    )
    assert fractions == sorted(fractions) and fractions[0] < fractions[-1] == 1
    with pytest.raises(SystemExit):
        merge(
            shards,
            io.BytesIO(),
            progress=lambda bytes_read, total_bytes: bytes_read == total_bytes and sys.exit(),
        )


def test_merge_rejects_file_modified_during_merge():
    def append_row(bytes_read, total_bytes):
        if bytes_read == total_bytes:
            with Path("shard_00.out").open("ab") as file:
                file.write(WORSE_ROW)

    with pytest.raises(MergeError, match=r"shard_00\.out changed during the merge"):
        merge(local_shards([Path()]), io.BytesIO(), progress=append_row)


@pytest.mark.parametrize("arguments", [["."], ["shard_00.out", "shard_01.out"], ["shard_02.out.part"]])
def test_command_rejects_partial_shard(run_failing_merge, arguments):
    Path("shard_02.out.part").write_bytes(WORSE_ROW)
    assert "shard_02.out.part is from a search that has not finished" in run_failing_merge(*arguments)


def test_command_rejects_batch_that_is_partial_in_every_shard(run_failing_merge):
    write_batches(build_hit)
    for path in list(Path("results").glob("*/batch_001*")):
        path.rename(f"{path}.part")
    assert "has not finished" in run_failing_merge("results")


def test_command_ignores_partial_file_next_to_complete_file(capsysbinary):
    Path("shard_01.out.part").write_bytes(BETTER_ROW[:9])
    assert main(["."]) == 0
    assert capsysbinary.readouterr() == (BETTER_ROW + WORSE_ROW, b"")


def test_command_warns_about_missing_shard_zero_without_expect_shards(capsys):
    Path("shard_00.out").rename("shard_02.out")
    assert main(["."]) == 0
    assert "Is shard_00 missing?" in capsys.readouterr().err
    assert main([".", "--expect-shards", "2"]) == 0
    assert not capsys.readouterr().err


def test_command_warns_about_missing_batch_zero(capsys):
    write_batches(build_hit)
    for path in list(Path("results").glob("*/batch_000*")):
        path.unlink()
    assert main(["results"]) == 0
    assert "Is batch_000 missing?" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_output_to_stdout_path_preserves_append_mode(name):
    Path("all.tsv").write_bytes(b"earlier\n")
    with Path("all.tsv").open("ab") as file:
        subprocess.run([BLASTDEPOT, "merge", ".", "-o", name], stdout=file, check=True)
    assert Path("all.tsv").read_bytes() == b"earlier\n" + BETTER_ROW + WORSE_ROW


def test_output_is_synced_before_rename(tmp_path, monkeypatch):
    fsync_calls = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: fsync_calls.append((os.fstat(fd).st_size, (tmp_path / "out").exists()))
    )
    with whole_file(tmp_path / "out") as output:
        output.write(b"row\n")
    assert fsync_calls == [(4, False)]
