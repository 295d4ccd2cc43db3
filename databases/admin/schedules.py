"""The schedule of the nightly run. Users cannot add periodic tasks, or change their task or arguments."""

from calendar import day_name
from datetime import time
from typing import Any

import django_celery_beat.admin  # noqa: F401 (registers the admins that are replaced here)
from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.admin.models import LogEntry
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django_celery_beat import models as beat

from core.admin.base import SinglePageAdmin, require_permission
from core.flags import get_flag
from databases.scheduling.beat import get_next_run_time, get_nightly_task, install_schedule

# In cron, 0 is Sunday.
DAY_CHOICES = [((index + 1) % 7, name) for index, name in enumerate(day_name)]

admin.site.unregister(
    [beat.PeriodicTask, beat.CrontabSchedule, beat.IntervalSchedule, beat.SolarSchedule, beat.ClockedSchedule]
)


class NightlyScheduleForm(forms.Form):
    start_time = forms.TimeField(widget=forms.TimeInput({"type": "time", "class": "d-input"}, "%H:%M"))
    days = forms.TypedMultipleChoiceField(
        choices=DAY_CHOICES, coerce=int, widget=forms.CheckboxSelectMultiple, required=False
    )

    def __init__(self, task: beat.PeriodicTask, data: Any, can_edit: bool) -> None:
        cron = task.crontab.schedule
        days = sorted(cron.day_of_week) if task.enabled else []
        super().__init__(data, initial={"start_time": time(min(cron.hour), min(cron.minute)), "days": days})
        self.task = task
        for field in self.fields.values():
            field.disabled = not can_edit

    def save(self) -> str:
        start_time, days = self.cleaned_data["start_time"], sorted(set(self.cleaned_data["days"]))
        cron = {
            "minute": str(start_time.minute),
            "hour": str(start_time.hour),
            "day_of_week": ",".join(map(str, days)) if 0 < len(days) < len(DAY_CHOICES) else "*",
            "day_of_month": "*",
            "month_of_year": "*",
            "timezone": settings.TIME_ZONE,
        }
        # Other tasks may share the old CrontabSchedule, so it is not modified.
        schedules = beat.CrontabSchedule.objects
        self.task.crontab = schedules.filter(**cron).first() or schedules.create(**cron)
        self.task.enabled = bool(days)
        self.task.save(update_fields=["crontab", "enabled", "date_changed"])
        day_names = (
            "every day"
            if len(days) == len(DAY_CHOICES)
            else ", ".join(name for day, name in DAY_CHOICES if day in days)
        )
        return (
            f"The nightly run starts at {start_time:%H:%M}: {day_names}."
            if days
            else "The nightly run is disabled."
        )


@admin.register(beat.PeriodicTask)
class ScheduleAdmin(SinglePageAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        is_post, change_permission = request.method == "POST", "django_celery_beat.change_periodictask"
        require_permission(request, change_permission if is_post else "django_celery_beat.view_periodictask")
        if get_nightly_task() is None:  # Beat has never run.
            install_schedule()
        task = get_nightly_task()
        form = NightlyScheduleForm(
            task, request.POST if is_post else None, request.user.has_perm(change_permission)
        )
        if form.is_valid():
            self.log_change(request, task, message := form.save())
            messages.success(request, message)
            return HttpResponseRedirect(request.path)
        log_entries = LogEntry.objects.filter(content_type__model="periodictask").select_related("user")
        return self.render_page(
            request,
            "databases/schedules.html",
            "Schedules",
            opts=None,
            form=form,
            task=task,
            next_run=get_next_run_time(task),
            is_flag_enabled=get_flag("NIGHTLY_SYNC"),
            log_entries=log_entries[:5],
            maintenance_tasks=beat.PeriodicTask.objects.exclude(interval=None)
            .select_related("interval")
            .order_by("name"),
        )
