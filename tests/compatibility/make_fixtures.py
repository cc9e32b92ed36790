"""Writes `released.tar.xz`: directories made by commit 7a11336, and the predictions that it gave.

The archive stands for what users have stored, so it must never be written with later code. With a checkout of that
commit in RELEASED:

    PYTHONPATH=RELEASED python tests/compatibility/make_fixtures.py

AMD's `ap_types` headers are left out. The tests restore them from hls4ml.
"""

import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

from garnet_edge.runs.importing import import_model
from garnet_edge.runs.predict import predict
from garnet_edge.runs.report import run
from garnet_edge.runs.search import search
from garnet_edge.runs.train import train
from garnet_edge.training.trainer import Trainer

ARCHIVE = Path(__file__).resolve().with_name("released.tar.xz")
EVENTS = Path("events.npz")
EVENT_COUNT, CAPACITY = 400, 5

ALL_LAYERS_CONFIG = """\
data: {features: [x, depth, e], targets: {energy: true_energy}}
model:
  capacity: 5
  layers:
    - {type: garnet, name: first, aggregators: 2, features: 2, units: 3}
    - {type: batch_norm}
    - {type: gravnet, name: second, neighbours: 2, dimensions: 2, features: 2, units: 2}
    - {type: exchange}
    - {type: block, name: deep, repeat: 2, layers: [{type: dense, units: 2, activation: tanh}]}
    - {type: garnet, name: collapsed, aggregators: 1, features: 2, units: 2, potential: exp2, collapse: true}
    - {type: pool, name: pooled, inputs: [hits, first], aggregations: [mean, max]}
    - {type: dense, inputs: [collapsed, pooled], units: 4, activation: relu, precision: {weights: 9}}
  outputs:
    energy: {task: regression, precision: {activations: 14}}
    is_pion: {task: classification}
    offset: {task: value, per_hit: true, inputs: [hits, deep]}
precision: {activations: 11, weights: 8}
training:
  batch_size: 32
  float: {epochs: 40, learning_rate: 0.02}
  quantized: {epochs: 3}
hardware: {part: xc7z020, clock_ns: 10, lanes: 1}
"""
# It states no precision.
SMALL_CONFIG = """\
data: {features: [x, depth, e]}
model:
  capacity: 5
  layers: [{type: dense, units: 2}, {type: pool}]
  outputs: {is_pion: {task: classification}}
training:
  float: {epochs: 12, learning_rate: 0.05}
  quantized: {epochs: 3}
hardware: {lanes: 1}
search: {width: [1, 1.5, 2], at_once: 1}
"""
IMPORT_SETTINGS = """\
data: {features: [x, depth, e]}
outputs: {is_pion: {task: classification}}
layers: {dense_1: {weights: 12}}
"""


def write_events() -> None:
    random = np.random.default_rng(0)
    counts, is_pion = random.integers(1, CAPACITY + 1, EVENT_COUNT), random.integers(0, 2, EVENT_COUNT)
    x, depth, e, noise = random.normal(size=(4, EVENT_COUNT, CAPACITY)).astype(np.float32)
    energy = random.uniform(2, 10, EVENT_COUNT)
    np.savez_compressed(
        EVENTS,
        x=x,
        depth=depth + np.float32(1.5) * is_pion[:, None].astype(np.float32),
        e=(energy[:, None] + e).astype(np.float32),
        offset=x + noise / 2,
        n_hits=counts,
        true_energy=5 * energy,
        is_pion=is_pion,
    )


@contextmanager
def interrupt_at_checkpoint(checkpoint_name: str) -> Iterator[None]:
    """Interrupts the training right after its first write of `checkpoint_name`."""
    save = Trainer._save

    def save_and_interrupt(trainer: Trainer, checkpoint: Path) -> None:
        save(trainer, checkpoint)
        if checkpoint.name == checkpoint_name:
            raise KeyboardInterrupt

    with patch.object(Trainer, "_save", save_and_interrupt), suppress(KeyboardInterrupt):
        yield


def write_directories() -> None:
    write_events()
    for name, text in {"all_layers": ALL_LAYERS_CONFIG, "small": SMALL_CONFIG, "import": IMPORT_SETTINGS}.items():
        Path(f"{name}.yaml").write_text(text)
    finished, report = run("all_layers.yaml", Path("run"), EVENTS)
    assert report.passed
    search("small.yaml", Path("search"), EVENTS, trials=1, jobs=1)
    for phase in ("float", "quantized"):
        with interrupt_at_checkpoint(f"{phase}.npz"):
            train("small.yaml", Path(f"interrupted_{phase}"), EVENTS)
    trial = type(finished).open(Path("search/trial-000"))
    imported = import_model(trial.model_file("float"), None, EVENTS, Path("imported"), settings=Path("import.yaml"))
    with interrupt_at_checkpoint("quantized.npz"):
        output_directory, settings = Path("interrupted_import"), Path("import.yaml")
        import_model(trial.model_file("float"), None, EVENTS, output_directory, settings=settings, epochs=3)
    for name, directory in {"run": finished, "trial": trial, "imported": imported}.items():
        for engine in ("float", "quantized"):
            predict(directory, EVENTS, engine, Path("predictions", f"{name}_{engine}.npz"))


def filter_member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith("/ap_types") else member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_directories()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for entry in sorted(Path().iterdir()):
                archive.add(entry, filter=filter_member)
