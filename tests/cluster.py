"""A real dask scheduler with two workers, on loopback."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import distributed

from garnet_edge.machine import cache_folder

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Cluster:
    def __init__(self, client, workers):
        self.client, self.workers, self.address = client, workers, client.scheduler.address

    def _busy_worker(self, finished):
        """The name of a worker that is on a task, once so many are done."""

        def look(dask_scheduler):
            def is_work(key):
                return "checked" in key

            done = sum(it.state_counts["memory"] for name, it in dask_scheduler.task_prefixes.items() if is_work(name))
            busy = (
                it.name for it in dask_scheduler.workers.values() if any(is_work(task.key) for task in it.processing)
            )
            return next(busy, None) if done >= finished else None

        return self.client.run_on_scheduler(look)

    def losing_a_worker(self, job, finished=1):
        """`job`'s result, although a worker is killed in the middle of a task."""
        with ThreadPoolExecutor() as pool:
            running = pool.submit(job)
            name = wait_for(lambda: running.done() or self._busy_worker(finished))
            assert name is not True, f"It ended before a worker could be killed: {running.result()}"
            self.workers[name].kill()
            result = running.result()
        assert len(self.client.nthreads()) == 1
        return result


@contextmanager
def cluster_in(folder):
    """The workers have a folder and a cache of their own, as on another machine, but for what is slow to compile."""
    (folder / "cache").mkdir(parents=True)
    (cache_folder() / "parts").mkdir(exist_ok=True)
    (folder / "cache/parts").symlink_to(cache_folder() / "parts")
    file, environment = folder / "scheduler.json", os.environ | {"GARNET_EDGE_CACHE": str(folder / "cache")}
    with ExitStack() as stack:

        def start(program, *arguments):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *arguments]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=environment))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", folder]
        workers = {name: start("worker", address, "--name", name, *options) for name in ("one", "two")}
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield Cluster(client, workers)
