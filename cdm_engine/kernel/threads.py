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


def thread_count() -> int:
    """COGPATH_THREADS, or else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("COGPATH_THREADS") or cores or 1))


def spread(function: Callable[[T], R], pieces: Sequence[T]) -> Iterator[R]:
    """`map` on the engine's threads, in order. `function` must not call `spread` itself."""
    if len(pieces) == 1 or (threads := thread_count()) == 1:
        return map(function, pieces)
    return _executor(threads, os.getpid()).map(function, pieces)


def side_by_side(search: Callable[[T], object], searches: Sequence[T], is_heavy: bool) -> None:
    """Independent searches, which may call `spread`: one's E-step then fills another's serial part.

    Light ones go in turn, since they would only queue for the interpreter.
    """
    with ThreadPoolExecutor(thread_count()) as executor:
        list((executor.map if is_heavy else map)(search, searches))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS threads spin beside ours and slow both. The limit is lifted when its last user leaves."""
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
    """One per process, because a forked child inherits the executor without its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="cdm_engine")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
