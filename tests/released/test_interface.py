"""Everything in a release's snapshot must still exist. Additions are allowed."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from tests.released.interface import describe_commands, describe_outputs

SNAPSHOT = json.loads((Path(__file__).parent / "0.1.0/interface.json").read_text())
# The parameter of the jobs that recorded flag changes. See "Upgrading" in CHANGELOG.md.
REMOVED_ENTRIES = {"$.items[].params.value", "$.items[].params.value: bool"}


def test_released_commands_and_options_exist(depot):
    assert set(SNAPSHOT["commands"]) - describe_commands(depot) == set()


def test_released_json_fields_routes_and_metrics_exist(depot, mirror):
    current = describe_outputs(depot, mirror)
    current["GET jobs"] |= REMOVED_ENTRIES
    missing = {name: set(SNAPSHOT[name]) - current[name] for name in SNAPSHOT.keys() - {"commands"}}
    assert {name: entries for name, entries in missing.items() if entries} == {}


@pytest.mark.parametrize(
    ("module", "name"),
    [("inputs", "local_shards"), ("merge", "merge"), ("options", "MergeOptions"), ("output", "whole_file")],
)
def test_documented_imports_exist(module, name):
    assert callable(getattr(import_module(f"merges.engine.{module}"), name))
