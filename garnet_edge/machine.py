"""The computer that we run on."""

import atexit
import gc
import os
import pickle
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path

# C simulation keeps a search's stored events on the stack. Only what is used takes memory.
STACK_BYTES = 2**26
OBJECTS_BETWEEN_COLLECTIONS = 200_000
# Numba's first compilation fails if another thread begins one too, so a first call on nothing is made under this.
compiling_alone = threading.Lock()
# The size of a new stack is one setting for the whole process.
_starting_threads = threading.Lock()

T = TypeVar("T")
R = TypeVar("R")


def usable_cores() -> int:
    """A batch system grants fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For work that runs outside the interpreter. After a failure, what has not begun is dropped."""
    with ThreadPoolExecutor(usable_cores()) as pool:
        with _starting_threads:
            usual = threading.stack_size(STACK_BYTES)
            try:
                results = pool.map(work, items)
            finally:
                threading.stack_size(usual)
        return list(results)


def compile_numba_functions(first_call: Callable[[], object], module_variables: Mapping[str, Any]) -> None:
    """Make `first_call` under `compiling_alone`. If Numba's cache is damaged, recompile the module's functions."""
    with compiling_alone:
        try:
            first_call()
        except (EOFError, pickle.UnpicklingError):
            for function in module_variables.values():
                if hasattr(function, "recompile"):
                    function.recompile()
            first_call()


def collect_garbage_seldom() -> None:
    """For a process of our own. Loading TensorFlow and scheduling make millions of objects that all stay in use."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def cache_folder() -> Path:
    return Path(os.environ.get("GARNET_EDGE_CACHE") or user_cache_path("garnet-edge")).absolute()
