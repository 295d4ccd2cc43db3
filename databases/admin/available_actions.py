"""Select the available actions of a page from the job types' `admin_actions`."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.http import HttpRequest
from django.urls import reverse

from databases.jobs import DATABASE_JOB_TYPES
from databases.jobs.actions import AdminAction, DatabaseStatus
from databases.jobs.base import DatabaseJob
from databases.models import Version


@dataclass(frozen=True)
class BoundAction:
    job_type: type[DatabaseJob]
    action: AdminAction

    @property
    def name(self) -> str:
        return self.action.name or self.job_type.name

    @property
    def label(self) -> str:
        return self.action.label or self.job_type.label

    @property
    def url(self) -> str:
        return reverse("admin:databases_database_act", args=[self.name])


_BOUND_ACTIONS = [
    BoundAction(job_type, action)
    for job_type in DATABASE_JOB_TYPES.values()
    for action in job_type.admin_actions
]
ACTIONS = {
    bound_action.name: bound_action
    for bound_action in sorted(_BOUND_ACTIONS, key=lambda bound_action: bound_action.action.order)
}


def filter_permitted_actions(request: HttpRequest, actions: Iterable[BoundAction]) -> list[BoundAction]:
    return [
        bound_action for bound_action in actions if request.user.has_perm(bound_action.job_type.permission)
    ]


def get_database_actions(request: HttpRequest, status: DatabaseStatus) -> dict[str, list[BoundAction]]:
    actions = ACTIONS.values()
    if status.database.removed_at:
        has_files = any(version.state != Version.State.PRUNED for version in status.versions)
        buttons = [
            bound_action for bound_action in actions if has_files and bound_action.job_type.stops_tracking
        ]
        return {"buttons": filter_permitted_actions(request, buttons), "menu": []}
    buttons = [bound_action for bound_action in actions if bound_action.action.is_next_step(status)][:1]
    buttons += (bound_action for bound_action in actions if bound_action.action.is_button(status))
    menu = [
        bound_action
        for bound_action in actions
        if bound_action not in buttons and bound_action.action.is_in_menu(status)
    ]
    return {
        "buttons": filter_permitted_actions(request, buttons),
        "menu": filter_permitted_actions(request, menu),
    }


def get_version_actions(request: HttpRequest, version: Version) -> dict[str, list[BoundAction]]:
    buttons = (
        bound_action for bound_action in ACTIONS.values() if bound_action.action.is_on_version_page(version)
    )
    return {"buttons": filter_permitted_actions(request, buttons), "menu": []}
