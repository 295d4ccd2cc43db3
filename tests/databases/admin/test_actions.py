import pytest
from django.contrib.auth.models import Permission

from databases.admin.available_actions import ACTIONS
from databases.models import Database, Lease, Version
from jobs.models import Job
from tests.support.clients import create_role_client
from tests.support.jobs import list_queued_jobs
from tests.support.pages import (
    evaluate_xpath,
    get_change_url,
    get_page_text,
    post_action,
    submit_confirmation,
)

CHANGELIST_URL = "/admin/databases/database/"
ACTIONS_WITHOUT_CONFIRMATION = [
    "check",
    "sync",
    "reprepare",
    "backfill",
    "retry",
    "verify",
    "install",
    "pin",
    "unpin",
]


def post_bulk_action(client, action, databases):
    data = {"action": action, "index": 0, "_selected_action": [database.pk for database in databases]}
    return client.post(CHANGELIST_URL, data, follow=True)


@pytest.mark.parametrize("name", ACTIONS_WITHOUT_CONFIRMATION)
def test_repeated_bulk_action_queues_one_job_per_database(operator_client, database_rows, name):
    post_bulk_action(operator_client, name, database_rows)
    assert "is queued for alpha , beta" in get_page_text(
        post_bulk_action(operator_client, name, database_rows)
    )
    assert list_queued_jobs() == [(name, "alpha", {}), (name, "beta", {})]
    assert set(Job.objects.filter(state="queued").values_list("requested_by", flat=True)) == {"operator"}


@pytest.mark.parametrize("name", ["prune", "remove"])
def test_destructive_action_requires_confirmation(operator_client, database_rows, name):
    Lease.objects.all().delete()
    Database.objects.update(keep_count=1)
    Version.objects.filter(state="retired").update(retired_at="2020-01-01T00:00Z")
    for confirmation in (
        post_bulk_action(operator_client, name, database_rows),
        post_action(operator_client, name, *database_rows),
    ):
        assert "cannot be undone" in get_page_text(confirmation)
        assert "Will be deleted" in get_page_text(confirmation)
    assert list_queued_jobs() == []
    submit_confirmation(operator_client, name, confirmation)
    deleted_states = ["retired"] if name == "prune" else ["retired", "live"]
    expected_labels = [
        sorted(row.versions.filter(state__in=deleted_states).values_list("label", flat=True))
        for row in database_rows
    ]
    assert list_queued_jobs() == [
        (name, "alpha", {"versions": expected_labels[0]}),
        (name, "beta", {"versions": expected_labels[1]}),
    ]


def test_prune_lists_retention_reasons_and_has_no_submit_button(operator_client, database_rows):
    confirmation = post_action(operator_client, "prune", database_rows[0])
    assert "Kept: live" in get_page_text(confirmation)
    assert "Kept: one of the 2 versions to keep" in get_page_text(confirmation)
    assert not evaluate_xpath(confirmation, "//button[@form='post']")


def test_remove_names_reader_and_excludes_leased_database(operator_client, database_rows):
    database_rows[1].live.leases.all().delete()
    confirmation = post_action(operator_client, "remove", *database_rows)
    assert "Kept: in use by node-" in get_page_text(confirmation)
    assert evaluate_xpath(confirmation, "//input[@name='database']/@value") == [str(database_rows[1].pk)]


def test_rollback_submits_label_and_skips_database_without_intact_version(operator_client, database_rows):
    alpha, beta = database_rows
    beta.versions.filter(state="retired").update(corruption="A file is missing.")
    assert "no intact earlier version" in get_page_text(post_action(operator_client, "rollback", alpha, beta))
    label = alpha.get_previous_version().label
    post_action(operator_client, "rollback", alpha, beta, confirmed=1, **{f"{alpha.pk}-version": label})
    assert list_queued_jobs() == [("rollback", "alpha", {"version": label})]


@pytest.mark.parametrize("count", ["0", "4", "two", ""])
def test_invalid_shard_count_redisplays_form(operator_client, database_rows, count):
    response = post_action(
        operator_client, "shards", database_rows[0], confirmed=1, **{f"{database_rows[0].pk}-count": count}
    )
    assert evaluate_xpath(response, "//input[@aria-invalid]") and list_queued_jobs() == []


def test_version_page_action_targets_that_version(operator_client, database_rows):
    previous_version = database_rows[0].get_previous_version()
    assert evaluate_xpath(
        operator_client.get(get_change_url(previous_version)), "//input[@name='version']/@value"
    ) == [previous_version.label]
    post_action(operator_client, "verify_deep", database_rows[0], version=previous_version.label)
    assert list_queued_jobs() == [("verify", "alpha", {"deep": True, "version": previous_version.label})]


@pytest.mark.parametrize("version", ["unknown", "a\0b"])
def test_unknown_version_returns_404_and_queues_no_job(operator_client, database_rows, version):
    assert post_action(operator_client, "pin", database_rows[0], version=version).status_code == 404
    assert list_queued_jobs() == []


def test_cancel_affects_only_jobs_of_selected_databases(operator_client, database_rows):
    post_action(operator_client, "sync", *database_rows)
    assert "Cancelled 1 job" in get_page_text(post_bulk_action(operator_client, "cancel", database_rows[:1]))
    assert list_queued_jobs() == [("sync", "beta", {})]
    assert Job.objects.get(state="cancelled").message == "Cancelled by operator."


def test_admin_action_requires_its_own_permission(database_rows):
    viewer = create_role_client("Viewer")
    for permission in {action.job_type.permission for action in ACTIONS.values()}:
        viewer.user.user_permissions.set(Permission.objects.filter(codename=permission.partition(".")[2]))
        permitted_actions = {
            name for name, action in ACTIONS.items() if action.job_type.permission == permission
        }
        url = f"{CHANGELIST_URL}act/{{}}/"
        assert {
            name for name in ACTIONS if viewer.post(url.format(name)).status_code != 403
        } == permitted_actions
        assert set(evaluate_xpath(viewer.get(CHANGELIST_URL), "//select[@name='action']/option/@value")) == {
            "",
            *permitted_actions,
        }


def test_action_ignores_external_next_url(operator_client, database_rows):
    for external_url in ("//external.invalid/", "http://external.invalid/", "/\\external.invalid"):
        assert (
            operator_client.post(
                f"{CHANGELIST_URL}act/check/", {"database": database_rows[0].pk, "next": external_url}
            ).url
            == CHANGELIST_URL
        )


@pytest.mark.parametrize(
    ("state", "expected_button"),
    [("waiting", "Install now"), ("failed", "Retry failed files"), ("pruned", None)],
)
def test_primary_button_matches_version_state(operator_client, database_rows, state, expected_button):
    database_rows[0].versions.create(state=state)
    primary_buttons = evaluate_xpath(
        operator_client.get(get_change_url(database_rows[0])),
        "//*[@id='heading']//button[contains(@class, 'primary')]/text()",
    )
    assert primary_buttons == ([expected_button] if expected_button else [])
