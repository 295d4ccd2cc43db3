"""Build large databases with makeblastdb. Their compression ratio is similar to that of NCBI's."""

import subprocess
from pathlib import Path

import numpy as np

from tests.support.mirror.builders import BuiltDatabase

AMINO_ACIDS = b"L" * 10 + b"A" * 8 + b"GVES" * 7 + b"IKR" * 6 + b"DTP" * 5 + b"NQF" * 4 + b"YYYMMHHCW"
# Each letter is repeated in proportion to its natural frequency.
WEIGHTED_ALPHABETS = {"prot": AMINO_ACIDS, "nucl": b"AAATTTCCGG"}
MEAN_SEQUENCE_LENGTHS = {"prot": 400, "nucl": 20_000}
WORDS = ("putative", "kinase", "hypothetical", "protein", "subunit", "ribosomal", "transporter", "partial")


def build_database(directory: Path, name: str, dbtype: str, size: int, volume_count: int) -> BuiltDatabase:
    """Build a database of approximately `size` bytes in `directory`."""
    directory.mkdir(parents=True)
    mean_length = MEAN_SEQUENCE_LENGTHS[dbtype]
    letters_per_byte = 4 if dbtype == "nucl" else 1
    sequence_bytes = size if dbtype == "nucl" else int(size * 0.8)
    command = ["makeblastdb", "-dbtype", dbtype, "-out", name, "-title", name]
    command += ["-max_file_sz", f"{int(sequence_bytes / volume_count * 1.02)}B"]
    rng = np.random.default_rng(size)
    # The pool is much larger than gzip's window, so its slices compress no better than independent letters.
    pool = rng.choice(np.frombuffer(WEIGHTED_ALPHABETS[dbtype], np.uint8), 16 << 20).tobytes()
    sequence_count = sequence_bytes * letters_per_byte // mean_length
    offsets = rng.integers(len(pool) - 2 * mean_length, size=sequence_count).tolist()
    with subprocess.Popen(
        command, cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as process:
        assert process.stdin
        for index, offset in enumerate(offsets):
            defline = f">S{offset}.{index} {WORDS[offset % 8]} {WORDS[offset // 8 % 8]}\n"
            length = mean_length // 2 + offset % mean_length
            process.stdin.write(defline.encode() + pool[offset : offset + length] + b"\n")
    if process.returncode:
        raise RuntimeError(f"makeblastdb exited with status {process.returncode} in {directory}.")
    return BuiltDatabase(directory, name, dbtype, ())
