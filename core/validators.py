from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models

from core.exceptions import DepotError
from core.names import check_name


@contextmanager
def convert_to_validation_error(field: str | None = None) -> Iterator[None]:
    try:
        yield
    except (DepotError, ValueError) as error:
        raise ValidationError({field: str(error)} if field else str(error)) from error


def validate_name(name: str) -> None:
    with convert_to_validation_error():
        check_name(name)


def validate_model(instance: models.Model, validate_unique: bool = True) -> None:
    try:
        instance.full_clean(validate_unique=validate_unique)
    except ValidationError as error:
        field_errors = ((field, " ".join(messages)) for field, messages in error.message_dict.items())
        unprefixed_fields = (NON_FIELD_ERRORS, "name")
        raise DepotError(
            " ".join(
                message if field in unprefixed_fields else f"{field}: {message}"
                for field, message in field_errors
            )
        ) from error
