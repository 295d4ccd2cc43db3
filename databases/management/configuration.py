"""The base class of the `source` and `store` commands, which differ only in their fields."""

from argparse import ArgumentParser
from typing import Any

from core.management.base import DepotCommand
from core.validators import validate_model
from databases.models import Source, Store
from databases.services.configuration import check_storage, delete_configuration, save_configuration
from databases.services.lookup import find_by_name


class ConfigurationCommand(DepotCommand):
    model: type[Any]

    def add_field_arguments(self, parser: ArgumentParser) -> None:
        raise NotImplementedError

    def get_columns(self, instance: Any) -> dict[str, Any]:
        raise NotImplementedError

    def add_arguments(self, parser: ArgumentParser) -> None:
        noun = self.model._meta.verbose_name
        subparsers = parser.add_subparsers(dest="subcommand", metavar="add|list|default|remove")
        add_parser = subparsers.add_parser("add", help=f"add a {noun}, or change an existing one")
        add_parser.add_argument("name")
        add_parser.add_argument(
            "--default",
            action="store_const",
            const=True,
            dest="is_default",
            help=f"make it the default {noun}",
        )
        self.add_field_arguments(add_parser)
        subparsers.add_parser("list", help=f"list all {noun}s")
        subparsers.add_parser("default", help=f"set the default {noun}").add_argument("name")
        subparsers.add_parser("remove", help=f"remove a {noun} that no database uses").add_argument("name")

    def handle(self, **options: Any) -> None:
        if options["subcommand"] == "add":
            self._save_instance(options)
        elif options["subcommand"] == "default":
            self._save_instance({"name": find_by_name(self.model, options["name"]).name, "is_default": True})
        elif options["subcommand"] == "remove":
            self._remove_instance(find_by_name(self.model, options["name"]))
        elif rows := [self._build_row(instance) for instance in self.model.objects.all()]:
            self.print_table(list(rows[0]), [list(row.values()) for row in rows])

    def _build_row(self, instance: Any) -> dict[str, Any]:
        return {
            "NAME": instance.name,
            "KIND": instance.kind,
            "DEFAULT": "yes" if instance.is_default else "",
        } | self.get_columns(instance)

    def _save_instance(self, options: dict[str, Any]) -> None:
        instance = self.model.objects.filter(name=options["name"]).first() or self.model()
        action = "Changed" if instance.pk else "Added"
        field_names = (field.name for field in self.model._meta.concrete_fields if field.name in options)
        changed_fields = [
            name for name in field_names if options[name] not in (None, getattr(instance, name))
        ]
        for name in changed_fields:
            setattr(instance, name, options[name])
        validate_model(instance)
        if isinstance(instance, Store):
            check_storage(instance, changed_fields)
        save_configuration(instance, changed_fields)
        self.stdout.write(
            f"{action} the {self.model._meta.verbose_name} {instance}"
            f"{', the default' if instance.is_default else ''}."
        )

    def _remove_instance(self, instance: Source | Store) -> None:
        delete_configuration(instance)
        self.stdout.write(f"Removed {instance}. No files were deleted.")
