"""The threads of one call, with its progress line and its answer to Ctrl-C."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from multiprocessing import parent_process
from threading import Semaphore, Thread
from typing import Any

from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

WAKE_SECONDS = 0.05  # between a waiting thread's looks at the others
QUIET_SECONDS = 2.0  # a shorter fit shows no progress


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


def one_core() -> AbstractContextManager[Any]:
    """Hold BLAS and OpenMP to one thread: beside our own, more would gain little, and make rounding vary."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


def _someone_watches() -> bool:
    """Whether this is a terminal or a notebook, and not a pipe or a worker process."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return parent_process() is None and (in_notebook or bool(sys.stderr and sys.stderr.isatty()))


class Workers:
    """At most ``n_jobs`` threads work at once, however the calls of `map` are nested.

    A library's pool either waits for itself when nested, or must be started anew at each level, which takes more cores
    than the user gave. On two cores the default fit took about 1.3 times as long with joblib's threads, and 1.1 times
    with a ThreadPoolExecutor at each level, at both 2,000 and 20,000 rows.
    """

    def __init__(self, n_jobs: int = 1) -> None:
        self.n_jobs = n_jobs
        self._spare = Semaphore(n_jobs - 1)
        self._stopped = False
        self._line: Any = None

    @contextmanager
    def running(self, fits: int = 1) -> Iterator[None]:
        """Show progress through some fits."""
        if _someone_watches():
            from tqdm import tqdm

            layout = "Fitting{desc}: {n} of {total} done after {elapsed}"
            self._line = tqdm(total=fits, bar_format=layout, delay=QUIET_SECONDS, miniters=0, leave=False)
        try:
            with one_core():
                yield
        except KeyboardInterrupt:
            self._stopped = True
            raise
        finally:
            if self._line is not None:
                self._line.close()

    def tick(self, fitting: str | None = None, done: int = 0) -> None:
        """Called between short steps of work: it moves the progress line, and ends a thread after Ctrl-C."""
        if self._stopped:
            raise KeyboardInterrupt
        if self._line is not None:
            if fitting:
                self._line.set_description_str(f" {fitting}", refresh=False)
            self._line.update(done)

    def map[Value](self, function: Callable[[Any], Value], items: Iterable[Any], heavy: bool = True) -> list[Value]:
        """Apply a function to each item. Idle threads join in, if the work is ``heavy`` enough to gain from them."""

        def after_tick(item: Any) -> Value:
            self.tick()
            return function(item)

        if self.n_jobs == 1 or not heavy:
            return [after_tick(item) for item in items]
        return self._shared_out(after_tick, items)

    def _shared_out[Value](self, function: Callable[[Any], Value], items: Iterable[Any]) -> list[Value]:
        waiting = deque(enumerate(items))
        settings = get_config()
        helpers: list[Thread] = []
        values: dict[int, Value] = {}
        errors: dict[int, Exception] = {}

        def work() -> None:
            with suppress(IndexError):
                while True:
                    index, item = waiting.popleft()
                    if waiting and self._spare.acquire(blocking=False):
                        helper = Thread(target=help_out, daemon=True)
                        helper.start()
                        helpers.append(helper)
                    try:
                        values[index] = function(item)
                    except Exception as error:
                        errors[index] = error
                        waiting.clear()

        def help_out() -> None:
            # Each thread has its own OpenMP limit, and its own settings of scikit-learn.
            with suppress(KeyboardInterrupt), one_core(), config_context(**settings):
                work()
            self._spare.release()

        work()
        if helpers:
            self._wait_for(helpers)
        self.tick()
        if errors:
            raise errors[min(errors)]
        return [values[index] for index in range(len(values))]

    def _wait_for(self, helpers: list[Thread]) -> None:
        self._spare.release()  # while this thread waits, another may work
        # In short waits: R runs its functions for other threads only while this one is awake.
        for helper in helpers:
            while helper.is_alive():
                helper.join(WAKE_SECONDS)
        while not self._spare.acquire(timeout=WAKE_SECONDS):
            pass
