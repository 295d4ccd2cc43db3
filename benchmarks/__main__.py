"""Run benchmark suites, and print each result with its baseline from the same run."""

import argparse
import compileall
import os
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.measure import BenchmarkResult

SUITES = (
    *("install", "nightly_run", "fasta", "commands", "azure"),
    *("merge_tables", "merge_xml", "merge_entry_points", "search", "portal"),
)

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
parser.add_argument("--scale", type=float, default=1, help="multiplier for the input sizes (default: 1)")
parser.add_argument("--scratch", type=Path, metavar="DIR", help="a directory on the file system to measure")
options = parser.parse_args()
if unknown_suites := set(options.suites) - set(SUITES):
    parser.error(f"unknown suite {unknown_suites.pop()!r}; expected any of {', '.join(SUITES)}")

if options.scratch:
    os.environ["TMPDIR"] = tempfile.tempdir = str(options.scratch.absolute())
# Precompile the bytecode, as pip does for an installed package.
for package in ("portal", "searches", "merges", "databases", "jobs", "accounts", "core"):
    compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)

for suite in options.suites or SUITES:
    print(f"\n## {suite}\n\n{BenchmarkResult.TABLE_HEADER}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for result in import_module(f"benchmarks.{suite}").run_suite(Path(scratch), options.scale):
            print(result, flush=True)
