from scripts.kill_campaign import run_campaign
from tests.support.campaigns.kill_harness import SCENARIOS, KillHarness


def test_short_kill_campaign_finds_no_faults(tmp_path):
    assert run_campaign(tmp_path, kill_count=6, seed=1, scenario_names=["update", "prune"]) == []


def test_rollback_killed_after_pointer_switch_is_not_applied_twice(tmp_path):
    with KillHarness(tmp_path, SCENARIOS["rollback"]) as harness:
        steps = harness.list_kill_points()
        for step in ("SQL INSERT databases_liveperiod", "subprocess.Popen /bin/sh"):
            assert harness.run_and_kill(steps.index(step) + 1) == step
            harness.check_and_recover(verify_first=False)
