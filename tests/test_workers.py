import re
import shutil
import socket

import numpy as np
import pytest

from garnet_edge import workers
from garnet_edge.data import events
from garnet_edge.errors import ClusterError
from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.verify import stored_predictions, verify
from garnet_edge.simulation.settings import Clusters
from garnet_edge.simulation.simulate import simulate
from tests.cluster import cluster_in
from tests.examples import event_arrays, write_events


@pytest.fixture
def cluster(tmp_path):
    with cluster_in(tmp_path / "cluster") as started:
        yield started


def test_verify_on_a_cluster_that_loses_a_worker_finds_what_it_finds_here(cluster, run_copy, tmp_path, monkeypatch):
    monkeypatch.setattr(events, "HITS_PER_STEP", 12 * 100)
    run, data = RunFolder.open(run_copy), write_events(tmp_path, event_arrays(4050))
    # A fault, so that there is something to count twice or to lose.
    host = run.hls / "myproject_host.h"
    host.write_text(
        host.read_text().replace("out.lane[lane].f0.to_int64() *", "(out.lane[lane].f0.to_int64() | 1) *", 1)
    )
    local, predictions = verify(run, data), stored_predictions(run)
    assert 1000 < local.proof.bits_differing < 4050
    assert (local.proof.events, local.rtl.events, local.rtl.bits_differing) == (4050, 4050, 0)

    assert cluster.losing_a_worker(lambda: verify(run, data, scheduler=cluster.address), finished=3) == local
    for engine, outputs in stored_predictions(run).items():
        assert all(np.array_equal(values, predictions[engine][name]) for name, values in outputs.items())


@pytest.mark.skipif(not shutil.which("geant4-config"), reason="Geant4 is not installed")
def test_simulate_on_a_cluster_that_loses_a_worker_makes_the_same_events(cluster, tmp_path):
    arguments = Clusters(energies=(2, 4), pile_up={"mean": 0}), 100, 9000, 5
    remote = cluster.losing_a_worker(lambda: simulate(*arguments, tmp_path / "one", scheduler=cluster.address), 3)
    local = simulate(*arguments, tmp_path / "other", jobs=2)
    assert local["n_hits"].mean() > 1
    assert all(np.array_equal(remote[name], values) for name, values in local.items())
    assert not (tmp_path / "cluster/cache/showers").exists()


def test_workers_of_another_version_are_refused(cluster, monkeypatch):
    monkeypatch.setattr(workers, "own_digest", lambda: "another")
    with pytest.raises(ClusterError, match="another version"), workers.open_workers(cluster.address, 1) as opened:
        opened.submit(abs, -1).result()


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ClusterError, match=re.escape(address)), workers.open_workers(address, 1):
            pass


def test_results_come_in_order_and_tasks_are_not_drawn_far_ahead():
    drawn = []
    with workers.open_workers(None, 2) as local:
        for number, result in enumerate(local.in_order(abs, (drawn.append(n) or (-n,) for n in range(100)))):
            assert result == number
            assert len(drawn) <= number + 2 * workers.TASKS_PER_SLOT
