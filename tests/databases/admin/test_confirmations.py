"""A confirmed action affects at most what its confirmation showed."""

from databases.models import Version
from databases.services import leases
from tests.support.clients import create_role_client
from tests.support.jobs import run_jobs_in_foreground
from tests.support.mirror import make_database
from tests.support.pages import get_change_url, get_page_text, post_action, submit_confirmation


def test_prune_keeps_version_whose_lease_ended_after_confirmation(installed_site, settings):
    operator, leased_version = create_role_client("Operator"), installed_site.get_live_version()
    for seed in (1, 2, 3):
        installed_site.sync_release(make_database(seed=seed))
    settings.GRACE_DAYS = 0
    with leases.hold_lease(installed_site.get_database(), "a job", leased_version.label):
        confirmation = post_action(operator, "prune", installed_site.get_database())

    submit_confirmation(operator, "prune", confirmation)
    run_jobs_in_foreground()

    assert [version.state for version in Version.objects.all()] == ["live", "retired", "pruned", "retired"]


def test_remove_rejects_version_not_listed_in_confirmation(installed_site):
    operator = create_role_client("Operator")
    confirmation = post_action(operator, "remove", installed_site.get_database())
    installed_site.sync_release(newer_build := make_database(seed=1))

    submit_confirmation(operator, "remove", confirmation)

    assert "was not listed" in run_jobs_in_foreground()[0].message
    installed_site.inspector.assert_serves(newer_build)


def test_approval_applies_only_to_confirmed_version(installed_site, nt):
    operator = create_role_client("Operator")
    installed_site.sync_release(make_database(seed=1, volume_count=1))
    assert "held for approval" in get_page_text(operator.get(get_change_url(installed_site.get_database())))
    outdated_confirmation = post_action(operator, "approve", installed_site.get_database())
    installed_site.sync_release(confirmed_build := make_database(seed=2, volume_count=1))

    confirmation = submit_confirmation(operator, "approve", outdated_confirmation)
    assert run_jobs_in_foreground() == []
    assert "It has 8,000 letters" in get_page_text(confirmation)
    label = Version.objects.first().label
    post_action(
        operator,
        "approve",
        installed_site.get_database(),
        confirmed=1,
        **{f"{installed_site.get_database().pk}-version": label},
    )
    run_jobs_in_foreground()
    installed_site.inspector.assert_serves(confirmed_build)


def test_serving_corrupt_version_requires_confirmation(installed_site):
    operator, version = create_role_client("Operator"), installed_site.get_live_version()
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")
    installed_site("verify", "nt", expected_status=1)
    assert "Searches fail until it is repaired" in get_page_text(
        operator.get(get_change_url(installed_site.get_database()))
    )
    assert "Serve despite corruption" in get_page_text(operator.get(get_change_url(version)))

    assert "may give wrong results" in get_page_text(
        post_action(operator, "serve_corrupt", installed_site.get_database())
    )
    assert installed_site.get_live_version() is None
    installed_site("cancel", "nt")
    post_action(
        operator,
        "serve_corrupt",
        installed_site.get_database(),
        confirmed=1,
        **{f"{version.database_id}-version": version},
    )
    run_jobs_in_foreground()
    assert installed_site.get_live_version() == version
