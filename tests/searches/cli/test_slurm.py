import signal
import subprocess
from pathlib import Path

from tests.support.depot import BLASTDEPOT, restore_sigint
from tests.support.searches import build_command, run_plain_blast, wait_for_exit
from tests.support.services import wait_until


def list_jobs():
    return subprocess.check_output(
        ["squeue", "--noheader", "--array", "--format=%P %C"], text=True
    ).splitlines()


def test_job_array_is_cancelled_resumed_and_merged(slurm, store_root, run_cli, blast_wrapper):
    command = build_command("blastn", "-outfmt", 5, "-num_threads", 2)
    options = ["search", "--executor", "slurm", "--jobs", "2", "--shards", "2", "--batch-size", "2000"]
    run_cli(*options, "--sbatch-options", "-p absent", "--", *command, error="invalid partition")
    arguments = [*options, "--sbatch-options", "-p long", "--", *command, "-out", "hits.xml"]

    blast_wrapper.block_batch(1)
    with subprocess.Popen([BLASTDEPOT, *arguments], preexec_fn=restore_sigint) as process:
        wait_until(lambda: len(list(Path().glob(".blast*/search-*.json"))) == 2, "the first batches")
        blast_process = blast_wrapper.wait_for_blocked_process()
        assert list_jobs() == ["long 2"] * 2
        process.send_signal(signal.SIGINT)
    wait_for_exit(blast_process)
    wait_until(lambda: not list_jobs(), "the cancellation")
    blast_wrapper.pop_searched_batches()

    # The jobs outlive a killed command, and its repetition waits for them.
    blast_wrapper.set_action(1, f"while [ ! -e {blast_wrapper.directory}/continue ]; do sleep 0.1; done")
    with subprocess.Popen([BLASTDEPOT, *arguments]) as process:
        wait_until(lambda: len(list_jobs()) == 2, "the second array")
        process.kill()
    with subprocess.Popen([BLASTDEPOT, *arguments], stderr=subprocess.PIPE, text=True) as process:
        assert "Resuming" in process.stderr.readline()
        assert "tasks finished" in process.stderr.readline()
        (blast_wrapper.directory / "continue").touch()
        process.communicate()
    assert (process.returncode, blast_wrapper.pop_searched_batches()) == (0, [1, 1])
    assert Path("hits.xml").read_text() == run_plain_blast(store_root, *command)
    assert not list(Path().glob(".*"))

    blast_wrapper.set_action(0, "echo 'BLAST Database error: I/O' >&2; exit 2")
    run_cli("search", "--executor", "slurm", "--", *command, error="BLAST Database error: I/O")
