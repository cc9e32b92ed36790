"""Checking events on a worker that cannot see the run folder."""

import threading
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from garnet_edge.atomic import write_tree
from garnet_edge.codegen import MANIFEST
from garnet_edge.data.events import Events
from garnet_edge.hls.compiler import source_files
from garnet_edge.rtl.manifest import RtlManifest
from garnet_edge.rtl.verilator import testbench_files
from garnet_edge.runs.folder import MODEL_FILES, RunFolder

if TYPE_CHECKING:
    from garnet_edge.verify.proof import Findings, Prover

_loading = threading.Lock()


class Subject(NamedTuple):
    """The models and the firmware as they lie on disk, edits included."""

    files: tuple[tuple[Path, bytes], ...]
    with_rtl: bool

    @classmethod
    def of(cls, run: RunFolder, with_rtl: bool) -> "Subject":
        paths = [*(run.path / name for name in MODEL_FILES), run.hls / MANIFEST, *source_files(run.hls)]
        if with_rtl:
            paths += [run.rtl / name for name in (MANIFEST, *testbench_files(RtlManifest.read(run.rtl)))]
        return cls(tuple((path.relative_to(run.path), path.read_bytes()) for path in paths), with_rtl)


@lru_cache(maxsize=2)
def _prover(subject: Subject) -> "Prover":
    from garnet_edge.runs.verify import load_prover

    with TemporaryDirectory() as scratch:
        run = RunFolder(Path(scratch))
        write_tree(run.path, dict(subject.files))
        return load_prover(run, subject.with_rtl)


def check_remotely(subject: Subject, events: Events, first: int) -> "Findings":
    with _loading:
        prover = _prover(subject)
    return prover.check(events, first)
