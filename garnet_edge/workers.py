"""Where work runs: on this machine, or on a dask.distributed cluster.

A task gets all that it needs as arguments and returns its result, so workers need no shared folder. Only the caller
writes results, once each, so a task that a lost worker had begun may simply run again.
"""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import Any, TypeVar
from weakref import WeakSet

from garnet_edge.content import own_digest
from garnet_edge.errors import ClusterError
from garnet_edge.progress import console

CONNECT_SECONDS = 10
# Enough waiting tasks that no worker idles, and few enough that memory stays flat.
TASKS_PER_SLOT = 3
# Workers get the caller's, since a float model's last bits follow them.
TENSORFLOW_SETTINGS = ("KERAS_BACKEND", "TF_CPP_MIN_LOG_LEVEL", "TF_ENABLE_ONEDNN_OPTS")

R = TypeVar("R")


class Workers:
    """This machine's, through `executor`, which runs `slots` tasks at once."""

    def __init__(self, executor: Executor, slots: int) -> None:
        self._executor, self._slots = executor, slots
        self._submitted = WeakSet[Future[Any]]()

    def slots(self) -> int:
        return self._slots

    def share(self, value: Any) -> Any:
        """Stands for `value` as an argument of many tasks, and is sent to each worker once."""
        return value

    def submit(self, work: Callable[..., R], *arguments: Any) -> Future[R]:
        self._submitted.add(future := self._executor.submit(work, *arguments))
        return future

    def close(self) -> None:
        """Drops what has not begun."""
        for future in list(self._submitted):
            future.cancel()
        self._executor.shutdown(wait=False)

    def everywhere(self, action: Callable[[], None]) -> None:
        """Once on each machine that is still there."""
        action()

    def in_order(self, work: Callable[..., R], tasks: Iterable[tuple[Any, ...]]) -> Iterator[R]:
        pending: deque[Future[R]] = deque()
        for arguments in tasks:
            pending.append(self.submit(work, *arguments))
            while len(pending) >= TASKS_PER_SLOT * self.slots():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _same(value: Any) -> Any:
    return value


def _checked(digest: str, settings: dict[str, str], work: Callable[..., R], *arguments: Any) -> R:
    if digest != own_digest():
        raise ClusterError("A worker has another version of garnet-edge, or of a library that its results rest on.")
    os.environ.update(settings)
    console.quiet = True  # A worker's log is no place for progress bars.
    return work(*arguments)


class Cluster(Workers):
    def __init__(self, client: Any) -> None:
        super().__init__(client.get_executor(pure=False), 1)
        self._client = client

    def slots(self) -> int:
        """Asked each time, since a batch system's workers come and go."""
        return max(sum(self._client.nthreads().values()), 1)

    def share(self, value: Any) -> Any:
        # Not `scatter`: what that sends is lost with its worker, while the scheduler can repeat a task.
        return self._client.submit(_same, value, pure=False)

    def submit(self, work: Callable[..., R], *arguments: Any) -> Future[R]:
        settings = {name: os.environ[name] for name in TENSORFLOW_SETTINGS if name in os.environ}
        return super().submit(_checked, own_digest(), settings, work, *arguments)

    def everywhere(self, action: Callable[[], None]) -> None:
        self._client.run(action, on_error="ignore")


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    if not find_spec("distributed"):
        raise ClusterError("--scheduler needs dask.distributed. Install garnet-edge with its `cluster` extra.")
    import distributed

    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No dask scheduler answers at {address}: {error}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        if not client.nthreads():
            console.print(f"The scheduler at {address} has no workers yet. Waiting for them.", markup=False)
        try:
            yield Cluster(client)
        except distributed.KilledWorker:
            raise ClusterError("Several workers in turn died on one task. They may have too little memory.") from None
        except (distributed.client.FutureCancelledError, distributed.comm.CommClosedError, CancelledError):
            raise ClusterError(f"The scheduler at {address} was lost. Repeat the command to go on.") from None


@contextmanager
def open_workers(
    scheduler: str | None, slots: int, local: Callable[[int], Any] = ThreadPoolExecutor
) -> Iterator[Workers]:
    """The cluster at that address, or else `slots` of this machine's. On leaving, what has not begun is dropped."""
    if scheduler:
        with _cluster(scheduler) as cluster:
            yield cluster
        return
    with closing(Workers(local(slots), slots)) as workers:
        yield workers
