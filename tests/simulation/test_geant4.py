"""The real Geant4, on small showers."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from garnet_edge.errors import SimulationError
from garnet_edge.simulation.cache import ShowerCache
from garnet_edge.simulation.settings import Block, Clusters, TwoShowers
from garnet_edge.simulation.simulate import simulate
from garnet_edge.simulation.sources import ELECTRON, PION, Beam
from tests.examples import SHARED, needs_shared

needs_geant4 = pytest.mark.skipif(not shutil.which("geant4-config"), reason="Geant4 is not installed")
SMALL = Clusters(energies=(2, 4), pile_up={"mean": 2, "showers": 10})


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache") / "with space"


def command(*arguments):
    return [sys.executable, "-m", "garnet_edge", "simulate", *map(str, arguments)]


def same(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)


def test_without_geant4_the_command_says_how_to_get_it(tmp_path):
    arguments = command("clusters", "--out", tmp_path / "events.npz", "--cache", tmp_path)
    result = subprocess.run(arguments, env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.splitlines()[1:] == ['  conda install -c conda-forge "geant4=11.4.*=noqt*"']


@needs_geant4
def test_electrons_are_contained_and_pions_lie_deeper(cache):
    showers = ShowerCache(cache, Block(), Beam((ELECTRON, PION), 5.0, 6.0, 0), 25)
    showers.fill("", 2)
    found = {ELECTRON: [], PION: []}
    for name, energy, (voxels, deposits) in showers:
        centre = np.average(np.unravel_index(voxels, (200, 81, 81)), axis=1, weights=deposits) + 0.5
        found[name].append([deposits.sum() / energy, *centre])
    assert (len(found[ELECTRON]), len(found[PION])) == (13, 12)
    # Tungsten's radiation length is 0.35 cm, and its interaction length 10 cm.
    share, depth, x, y = np.mean(found[ELECTRON], axis=0)
    assert (share, x, y) == pytest.approx((1, 40.5, 40.5), rel=0.01)
    assert 2 < depth < 4
    share, depth, _, _ = np.mean(found[PION], axis=0)
    assert 0.7 < share < 1
    assert 10 < depth < 40


@needs_geant4
def test_a_killed_run_goes_on_and_gives_what_one_core_gives(cache, tmp_path, monkeypatch):
    settings, out = tmp_path / "settings.yaml", tmp_path / "events.npz"
    settings.write_text(SMALL.model_dump_json())
    expected = simulate(SMALL, 150, 600, 7, cache, jobs=1)
    other = tmp_path / "cache"
    other.mkdir()
    for program in cache.glob("shower_worker-*"):
        shutil.copy(program, other)
    arguments = command(
        "clusters", "--showers", 150, "--events", 600, "--seed", 7, "--settings", settings, "--out", out
    )
    monkeypatch.setenv("GARNET_EDGE_CACHE", str(other))

    with subprocess.Popen(arguments) as process:
        while len(list(other.glob("showers/*/[0-9]*.npz"))) < 4 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    kept = {file: file.stat().st_mtime_ns for file in other.glob("showers/*/[0-9]*.npz")}
    assert 4 <= len(kept) < 16
    assert not out.exists()
    subprocess.run(arguments, check=True)
    assert kept == {file: file.stat().st_mtime_ns for file in kept}
    assert same(dict(np.load(out)), expected)
    assert "--overwrite" in subprocess.run(arguments, capture_output=True, text=True).stderr

    monkeypatch.setenv("PATH", "")  # More events from the same showers need no Geant4.
    more = simulate(SMALL, 150, 900, 7)
    assert same({name: values[:600] for name, values in more.items()}, expected)


@needs_geant4
def test_seeds_share_no_shower(cache):
    one, other = (simulate(SMALL, 4, 4, seed, cache) for seed in (1, 2))
    for column in ("shower", "energy"):
        assert set(one[column]).isdisjoint(other[column])


@needs_geant4
def test_an_unknown_material_is_named(cache):
    with pytest.raises(SimulationError, match="no material named G4_Cheese"):
        simulate(TwoShowers(block={"material": "G4_Cheese"}), 2, 1, 0, cache)


@needs_geant4
@needs_shared
def test_two_showers_look_like_the_shared_ones(cache):
    ours = simulate(TwoShowers(), 60, 120, 0, cache)
    theirs = np.load(SHARED / "data/two_showers_test.npz")
    assert all(
        ours[name].shape[1:] == theirs[name].shape[1:] and ours[name].dtype == theirs[name].dtype for name in theirs
    )
    # 60 showers of 10 to 100 GeV give the mean energy to 6%.
    for measure in (lambda energies: energies.sum(axis=1), lambda energies: (energies > 0).sum(axis=1)):
        assert measure(ours["hits"][..., 0]).mean() == pytest.approx(measure(theirs["hits"][..., 0]).mean(), rel=0.2)
