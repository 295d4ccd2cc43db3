"""The number of inputs per fuzz test. Set FUZZ_ROUNDS=200000 for a long run."""

import os

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1000))
