"""Kill `blastdepot` at seeded points of sync, publish and prune, and check the store after each kill.

python -m scripts.kill_campaign [--points 200] [--seed 0]
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from tests.support.campaigns.kill_harness import SCENARIOS, KillHarness


def run_campaign(
    scratch: Path, kill_count: int, seed: int, scenario_names: Collection[str] = SCENARIOS
) -> list[str]:
    """Distribute `kill_count` kills over `scenario_names`, and return the failure messages.

    `seed` determines the kill point numbers. The step at a given number can vary with thread scheduling.
    """
    failures: list[str] = []
    kills_by_step = Counter[str]()
    rng = random.Random(seed)
    for index, name in enumerate(scenario_names):
        expected_kill_count = len(range(index, kill_count, len(scenario_names)))
        with KillHarness(scratch / name, SCENARIOS[name]) as harness:
            point_count = len(harness.list_kill_points())
            candidates = rng.sample(range(1, point_count + 1), point_count)
            actual_kill_count = 0
            while actual_kill_count < expected_kill_count:
                point = candidates[0]
                candidates = [*candidates[1:], point]
                if step := harness.run_and_kill(point):
                    actual_kill_count += 1
                    kills_by_step[step.split()[0]] += 1
                    try:
                        harness.check_and_recover(verify_first=rng.random() < 0.5)
                    except AssertionError as error:
                        failures.append(f"{name}, point {point} ({step}): {error}")
                        print(failures[-1], file=sys.stderr)
            print(f"{name}: {actual_kill_count} kills, {point_count} kill points", file=sys.stderr)
    print(", ".join(f"{count} at {step}" for step, count in kills_by_step.most_common()), file=sys.stderr)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=200, help="number of kills (default: 200)")
    parser.add_argument("--seed", type=int, default=0, help="random seed (default: 0)")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=list(SCENARIOS),
        default=list(SCENARIOS),
        help="scenarios to run (default: all)",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="blastdepot-kills-") as scratch:
        failures = run_campaign(Path(scratch), options.points, options.seed, options.only)
    print(f"{options.points} kills, {len(failures)} failures (seed {options.seed})")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
