from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

PROGRESS_INTERVAL_SECONDS = 0.5


def map_in_parallel[T, U](
    function: Callable[[T], U],
    items: Iterable[T],
    thread_count: int,
    on_progress: Callable[[], None] = lambda: None,
    on_abort: Callable[[], None] = lambda: None,
) -> list[U]:
    """Apply `function` to `items` in a thread pool, calling `on_progress` periodically in this thread.

    After an exception, no further call starts. The exception is raised once the running calls have
    returned. `on_abort` can make them return early.
    """
    pool = ThreadPoolExecutor(thread_count)
    try:
        futures = [pool.submit(function, item) for item in items]
        while True:
            completed, pending = wait(futures, PROGRESS_INTERVAL_SECONDS, FIRST_EXCEPTION)
            for error in filter(None, (future.exception() for future in futures if future in completed)):
                raise error
            on_progress()
            if not pending:
                return [future.result() for future in futures]
    except BaseException:
        on_abort()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
