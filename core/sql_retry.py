"""Retries job state queries after a deadlock, a lock timeout or a dropped SQL connection."""

from collections.abc import Callable
from functools import wraps

from django.db import InterfaceError, InternalError, OperationalError, connection
lazy import stamina

# PostgreSQL reports its idle transaction timeout as an InternalError.
TRANSIENT_SQL_ERRORS = (OperationalError, InterfaceError, InternalError)


def retry_sql[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Wrap the idempotent `function` to retry transient SQL errors, except inside an outer transaction."""

    @wraps(function)
    def call_with_retries(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)  # Most commands never need stamina, which is slow to import.
        except TRANSIENT_SQL_ERRORS as error:
            if not _reset_connection(error):
                raise
        stamina.instrumentation.set_on_retry_hooks([])
        caller = stamina.RetryingCaller(attempts=7, timeout=20, wait_jitter=0.1)
        return caller(_reset_connection, function, *args, **kwargs)

    return call_with_retries


def _reset_connection(error: BaseException) -> bool:
    if connection.in_atomic_block or not isinstance(error, TRANSIENT_SQL_ERRORS):
        return False
    connection.close()
    return True
