"""numpy and pyarrow release the GIL, so threads run in parallel."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future

from merges.engine.exceptions import MergeError

# More threads would wait for the single reader thread, and use more memory.
THREAD_COUNT = min(os.cpu_count() or 1, 4)


def map_in_order[Item, Result](
    executor: Executor, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map like `executor.map`, but with bounded read-ahead. Of several errors, raise the earliest item's."""
    pending: deque[Future[Result]] = deque()
    iterator = iter(items)
    while True:
        try:
            pending.append(executor.submit(function, next(iterator)))
        except StopIteration:
            break
        except MergeError:
            yield from (future.result() for future in pending)
            raise
        if len(pending) > THREAD_COUNT + 1:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
