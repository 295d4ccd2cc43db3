import subprocess
import sys

import pytest

from tests.support.services import PROJECT_ROOT


@pytest.mark.parametrize(("engine", "seed"), [("sqlite", 1), ("postgresql", 2)])
def test_short_model_campaign(engine, seed):
    command = [
        sys.executable,
        "-m",
        "scripts.model_campaign",
        "--steps=6",
        f"--seed={seed}",
        f"--engine={engine}",
    ]
    result = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "'corrupt'" in result.stdout and "'searches correct'" in result.stdout
