"""The engine's threads. Work is cut by its size alone, so results do not depend on their number."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_users = 0
_workers: set[object] = set()


def thread_count() -> int:
    """COGPATH_THREADS, or else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("COGPATH_THREADS") or cores or 1))


def parallel_map(function: Callable[[T], R], pieces: Sequence[T]) -> Iterator[R]:
    """`map` on the threads that other work leaves free, in order. `function` must not call `parallel_map`."""
    free = thread_count() - max(len(_workers) - 1, 0)
    if len(pieces) == 1 or free <= max(len(_workers), 1):
        return map(function, pieces)
    return _executor(free, os.getpid()).map(function, pieces)


@contextmanager
def taking_a_core() -> Iterator[None]:
    """Marks work that runs beside other such work, and so leaves `parallel_map` one thread fewer."""
    _workers.add(worker := object())
    try:
        yield
    finally:
        _workers.remove(worker)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limits BLAS to one thread until the last user leaves: its threads spin, and slow ours."""
    global _blas_users
    with _lock:
        if not _blas_users:
            _blas_limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


@cache
def _executor(threads: int, process: int) -> ThreadPoolExecutor:
    """One executor per process, because a forked child inherits the executor without its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="cdm_engine")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
