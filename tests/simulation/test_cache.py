import numpy as np
import pytest

from garnet_edge.errors import SimulationError
from garnet_edge.simulation import cache
from garnet_edge.simulation.settings import Block
from garnet_edge.simulation.sources import PION, Beam


def test_showers_of_two_geant4_versions_are_never_mixed(tmp_path, monkeypatch):
    source = Beam((PION,), 1.0, 2.0, 0)
    showers, simulated_indices = cache.ShowerCache(tmp_path, Block(), source, 2 * source.showers_per_file), []
    showers.folder.mkdir(parents=True)
    for file, version in zip(showers.files, ("11.4.0", "11.3.2"), strict=True):
        np.savez(file, geant4=version)

    def simulate_files(indices, *_):
        simulated_indices.extend(indices)
        for index in indices:
            np.savez(showers.files[index], geant4="11.4.0")

    monkeypatch.setattr(showers, "_simulate_files", simulate_files)
    monkeypatch.setattr(cache, "find_geant4_version", lambda: None)
    with pytest.raises(SimulationError, match=r"Geant4 11\.3\.2 and 11\.4\.0"):
        showers.fill("", 1)
    monkeypatch.setattr(cache, "find_geant4_version", lambda: "11.4.0")
    showers.fill("", 1)
    assert simulated_indices == [1]


@pytest.mark.parametrize(
    "damage",
    [lambda content: b"", lambda content: content[:-30], lambda content: content[:80] + bytes(20) + content[100:]],
    ids=["emptied", "truncated", "overwritten"],
)
def test_damaged_shower_file_is_simulated_again(tmp_path, monkeypatch, damage):
    source = Beam((PION,), 1.0, 2.0, 0)
    showers, simulated_indices = cache.ShowerCache(tmp_path, Block(), source, 2 * source.showers_per_file), []

    def simulate_files(indices, *_):
        simulated_indices.append(indices)
        showers.folder.mkdir(parents=True, exist_ok=True)
        for index in indices:
            np.savez_compressed(showers.files[index], geant4="11.4.0")

    monkeypatch.setattr(showers, "_simulate_files", simulate_files)
    monkeypatch.setattr(cache, "find_geant4_version", lambda: None)
    showers.fill("", 1)
    showers.files[1].write_bytes(damage(showers.files[1].read_bytes()))
    showers.fill("", 1)
    assert simulated_indices == [[0, 1], [1]]
