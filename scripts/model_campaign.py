"""Run random concurrent commands with corruption, a full disk and kills, and search after every step.

python -m scripts.model_campaign [--steps 1000] [--seed 0] [--engine sqlite|postgresql]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from tests.support.campaigns.simulation import Simulation
from tests.support.mirror import Mirror
from tests.support.services import run_postgres

HISTORY_TAIL_LENGTH = 40


def run_simulation(step_count: int, seed: int, database_url: str) -> None:
    with tempfile.TemporaryDirectory(prefix="blastdepot-model-") as name:
        scratch = Path(name)
        for directory in ("disk", "mirror"):
            (scratch / directory).mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", scratch / "disk"], check=True)
        try:
            with (
                Mirror(scratch / "mirror", "s3") as mirror,
                Simulation(scratch, scratch / "disk", mirror, database_url, seed) as simulation,
            ):
                run_steps(simulation, step_count)
        finally:
            subprocess.run(["umount", "--lazy", scratch / "disk"], check=True)


def run_steps(simulation: Simulation, step_count: int) -> None:
    try:
        for _ in range(step_count):
            simulation.run_step()
        simulation.check_recovery()
    except Exception:
        print(*simulation.history[-HISTORY_TAIL_LENGTH:], sep="\n", file=sys.stderr)
        print(f"Failed in step {simulation.history.count('step')}.", file=sys.stderr)
        raise
    print(f"{step_count} steps, no failures: {dict(sorted(simulation.counts.items()))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=1000, help="number of steps (default: 1000)")
    parser.add_argument("--seed", type=int, default=0, help="random seed (default: 0)")
    parser.add_argument("--engine", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--database-url", help=argparse.SUPPRESS)  # Set inside the namespace.
    options = parser.parse_args()
    if options.database_url is not None:
        run_simulation(options.steps, options.seed, options.database_url)
        return
    # A mount namespace lets any user mount the small file system that the simulation fills.
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-m", "scripts.model_campaign"]
    environment = os.environ | {
        "PYTHONPATH": str(Path("tests/support/offline").absolute()),
        "BLAST_USAGE_REPORT": "false",
    }
    with run_postgres() if options.engine == "postgresql" else nullcontext("") as server_url:
        url_option = f"--database-url={server_url and f'{server_url}/postgres'}"
        sys.exit(subprocess.call([*command, *sys.argv[1:], url_option], env=environment))


if __name__ == "__main__":
    main()
