from core.exceptions import DepotError


class SourceError(DepotError):
    pass


class TransientSourceError(SourceError):
    """A failure that may succeed on retry. It counts toward the circuit breaker's threshold."""

    retry_after: float = 0


class ForbiddenError(TransientSourceError):
    pass


class ThrottledError(TransientSourceError):
    pass


class ServerError(TransientSourceError):
    pass


class ConnectionLostError(TransientSourceError):
    pass


class UpstreamMismatchError(SourceError):
    """Upstream differs from the plan. A release may be in progress, so the caller replans before it fails."""


class NotFoundError(UpstreamMismatchError):
    pass


class UpstreamChangedError(UpstreamMismatchError):
    pass


class ContentValidationError(UpstreamMismatchError):
    """The response body is not the expected content."""


class InvalidManifestError(SourceError):
    pass


class UnsafeArchiveError(SourceError):
    pass
