from core.formatting import sanitize_for_sql


class DepotError(Exception):
    """An error that the user can act on. Its message is displayed verbatim, without a traceback."""


class LimitExceededError(DepotError):
    """The caller has too many unfinished requests. The same request can succeed later."""


def describe_error(error: BaseException) -> str:
    if isinstance(error, DepotError | OSError):
        return sanitize_for_sql(str(error))
    return sanitize_for_sql(f"Internal error: {error!r}. See the job log for details.")
