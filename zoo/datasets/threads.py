"""Work on many images at once. Decoding and resizing release the GIL, so threads are enough."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(function: Callable[[int], Result], count: int) -> list[Result]:
    """`function` of 0 to `count` - 1, on as many threads as the engine has."""
    from zoo import engine  # Listing the catalogue should not load it.

    results: dict[int, Result] = {}
    indices = iter(range(count))

    def work() -> None:
        try:
            for index in indices:
                results[index] = function(index)
        finally:
            deque(indices, maxlen=0)  # After an error, the other threads find nothing left.

    helpers = min(engine.get_num_threads(), count) - 1
    with ThreadPoolExecutor(max(helpers, 1), thread_name_prefix="zoo-decoder") as pool:
        futures = [pool.submit(work) for _ in range(helpers)]
        work()
        for future in futures:
            future.result()
    return [results[index] for index in range(count)]


def prefetched(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Generator[Result, None, None]:
    """`function` of each item, which another thread computes up to `ahead` items early."""
    pending: deque[Future[Result]] = deque()
    thread = ThreadPoolExecutor(1, thread_name_prefix="zoo-loader")
    try:
        for item in items:
            pending.append(thread.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        thread.shutdown(cancel_futures=True)
