"""A pool of worker processes that share the cores, know the user's modules, and end with their parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import numpy  # noqa: F401  # its BLAS must be loaded before it can be limited
from threadpoolctl import threadpool_limits

from ..user_code import load_module


@contextmanager
def worker_pool(
    jobs: int, modules: Sequence[str] = (), prepare: Callable[[], object] | None = None
) -> Iterator[ProcessPoolExecutor]:
    """Each worker loads `modules`, then calls `prepare`. Leaving the block drops the tasks not yet started."""
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start, (tuple(modules), prepare))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _start(modules: tuple[str, ...], prepare: Callable[[], object] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and stops the pool
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    threadpool_limits(1)
    for module in modules:
        load_module(module)
    if prepare is not None:
        prepare()


def _exit_with_parent() -> None:
    """A killed parent cannot stop its pool, whose workers would otherwise wait for ever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
