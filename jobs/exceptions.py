class JobInterrupted(BaseException):
    """The attempt was cancelled or superseded. A BaseException, so that `except Exception` misses it."""


class RescheduleJob(BaseException):
    """Ends the attempt and requeues the job, optionally with a delay or on another `queue`."""

    def __init__(self, reason: str, delay_seconds: float = 0, queue: str = "") -> None:
        super().__init__(reason)
        self.delay_seconds = delay_seconds
        self.queue = queue
