"""Computing rows: in this machine's processes, or on a Dask cluster."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from zlib import crc32

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from analyses.store import Key, Row, source_digest
from rieszlib.datasets import DataUnavailable

# From a scenario, a method, a replicate's number and its seed to a row's figures.
Replicate = Callable[[str, str, int, int], Row]
Outcome = tuple[Key, Row | str]
CONNECTION_SECONDS = 10


def compute(function: Replicate, key: Key, seed: int) -> Outcome:
    """One row, or why its data cannot be had. The seed leaves out the method, so all methods see the same data."""
    seed = int(np.random.SeedSequence([seed, crc32(key.scenario.encode()), key.replicate]).generate_state(1)[0] // 2)
    with threadpool_limits(1):
        start = _cpu_seconds()
        try:
            figures = {name: float(f"{value:.8g}") for name, value in function(*key, seed).items()}
            row: Row = {name: value if math.isfinite(value) else None for name, value in figures.items()}
        except DataUnavailable as error:
            return key, str(error)
        except (ValueError, ArithmeticError) as error:
            row = {"failure": f"{type(error).__name__}: {error}"}
    return key, key._asdict() | row | {"cpu_seconds": round(_cpu_seconds() - start, 3)}


def _cpu_seconds() -> float:
    return time.process_time() + sum(os.times()[2:4])  # with those of child processes


def computed(function: Replicate, keys: Sequence[Key], seed: int, n_jobs: int, scheduler: str) -> Iterator[Outcome]:
    """The rows, as they are finished."""
    if not keys:
        return
    if not scheduler:
        yield from Parallel(n_jobs, return_as="generator_unordered")(delayed(compute)(function, k, seed) for k in keys)
        return
    from distributed import Client, as_completed

    digest = source_digest()

    def on_worker(key: Key) -> Outcome:
        if source_digest() != digest:
            raise RuntimeError("A Dask worker has other source code. Start each from a copy of this checkout.")
        return compute(function, key, seed)

    # The scheduler gives the tasks of a lost worker to the others.
    with Client(scheduler, timeout=CONNECTION_SECONDS) as client:
        for _, outcome in as_completed(client.map(on_worker, keys, pure=False), with_results=True):
            yield outcome
