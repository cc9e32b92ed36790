"""Starts trials, each in a process of its own: Keras has one seed for a process, and never frees a compiled step."""

import os
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from garnet_edge.errors import RunError
from garnet_edge.search.record import Outcome
from garnet_edge.settings import write_yaml

COMMAND = (sys.executable, "-m", "garnet_edge.search.trial")
# A design that always crashes, as one too large for the memory does, must not hold up the others.
ATTEMPTS = 2
# The exit status for a full disk or a missing file, which is no fault of the design.
BAD_SURROUNDINGS = 2
# With one thread, sums are taken in the same order whatever the machine's cores. Trials may share a GPU.
ENVIRONMENT = {
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}

# A file's name and content, or its path where the trial can see it.
DataFile = tuple[str, bytes] | Path

_running: dict[str, list[subprocess.Popen[bytes]]] = defaultdict(list)
_stopped: set[str] = set()
_starting = threading.Lock()


def _on_disk(file: DataFile, folder: Path) -> Path:
    if isinstance(file, Path):
        return file
    folder.mkdir()
    (folder / file[0]).write_bytes(file[1])
    return folder / file[0]


def _run(search: str, arguments: Sequence[Path]) -> tuple[int, str]:
    """The trial's exit status, and its last line."""
    with tempfile.TemporaryFile() as log:
        with _starting:
            if search in _stopped:
                raise RunError("The search was stopped.")
            # The trial ends when its input closes, so a killed search or worker leaves none behind.
            process = subprocess.Popen(
                [*COMMAND, *arguments], stdin=subprocess.PIPE, stdout=log, stderr=log, env=os.environ | ENVIRONMENT
            )
            _running[search].append(process)
        status = process.wait()
        process.communicate()
        log.seek(0)
        return status, log.read().decode(errors="replace").strip().rpartition("\n")[2]


def launch(
    search: str, content: dict[str, Any], data: Sequence[DataFile], folder: Path | None
) -> tuple[Outcome, dict[Path, bytes]]:
    """Trains in `folder`, or without one returns the run folder's files. `search` is a name for `stop_trials`."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        source, result, own = scratch / "config.yaml", scratch / "outcome.json", scratch / "run"
        write_yaml(source, content)
        files = [_on_disk(file, scratch / str(number)) for number, file in enumerate(data)]
        for _ in range(ATTEMPTS):
            status, last_line = _run(search, [source, folder or own, result, *files])
            if status == BAD_SURROUNDINGS:
                raise RunError(f"A trial could not run: {last_line}")
            if not status:
                made = {path.relative_to(own): path.read_bytes() for path in sorted(own.glob("*")) if path.is_file()}
                return Outcome.model_validate_json(result.read_bytes()), made
    return Outcome(state="failed", reason=f"it crashed with status {status}. {last_line}".strip(), excess=1), {}


def stop_trials(search: str) -> None:
    with _starting:
        _stopped.add(search)
        for process in _running.pop(search, []):
            process.kill()
