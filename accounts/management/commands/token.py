from argparse import ArgumentParser
from typing import Any

from accounts.models import Token
from core.exceptions import DepotError
from core.management.base import DepotCommand
from core.validators import validate_model


class Command(DepotCommand):
    help = "Create, list and revoke tokens for the JSON API."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subparsers = parser.add_subparsers(dest="subcommand", required=True)
        create_parser = subparsers.add_parser(
            "create", help="create a token and print its secret, which is shown only once"
        )
        create_parser.add_argument("name")
        create_parser.add_argument(
            "--scope",
            choices=Token.Scope.values,
            default=Token.Scope.READ.value,
            help="each scope includes the preceding ones (default: %(default)s)",
        )
        subparsers.add_parser("list", help="list the name, scope and last use of each valid token")
        subparsers.add_parser("revoke", help="revoke a token immediately").add_argument("name")

    def handle(self, *args: str, **options: Any) -> None:
        if options["subcommand"] == "create":
            self.create_token(options["name"], options["scope"])
        elif options["subcommand"] == "revoke":
            self.revoke_token(options["name"])
        else:
            self.list_tokens()

    def create_token(self, name: str, scope: str) -> None:
        token = Token(name=name, scope=scope, created_by="command line")
        secret = token.create_secret()
        validate_model(token)
        token.save()
        self.stdout.write(secret)
        self.stderr.write(f"Save this {scope} token now: it cannot be shown again.", str)

    def revoke_token(self, name: str) -> None:
        if not Token.objects.filter(name=name).revoke():
            raise DepotError(
                f"There is no valid token named {name[:160]}. Run `blastdepot token list` to list them."
            )
        self.stderr.write(f"Revoked {name}.", str)

    def list_tokens(self) -> None:
        for token in Token.objects.filter_valid():
            last_used = token.used_at.isoformat(timespec="minutes") if token.used_at else "never used"
            self.stdout.write(f"{token.name}\t{token.scope}\t{last_used}")
