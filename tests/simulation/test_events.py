"""From showers to events, on showers made by hand."""

import numpy as np
import pytest

from garnet_edge.data.files import SAMPLES
from garnet_edge.errors import ConfigError
from garnet_edge.settings import load_settings
from garnet_edge.simulation.clusters import cluster, make_clusters
from garnet_edge.simulation.detector import Detector
from garnet_edge.simulation.geant4 import Shower
from garnet_edge.simulation.settings import Clusters, TwoShowers
from garnet_edge.simulation.simulate import simulate
from garnet_edge.simulation.sources import LANDAU, PHOTON, SoftParticles
from garnet_edge.simulation.two_showers import make_pions, make_two_showers
from scripts.compare_samples import summary
from tests.examples import SHARED, needs_shared


def shower_of(*deposits):
    """From (x, y, z, GeV), in cm from where the particle enters."""
    x, y, z, energies = np.transpose(deposits)
    return Shower(
        np.ravel_multi_index(np.floor([z, x / 0.75 + 40.5, y / 0.75 + 40.5]).astype(int), (200, 81, 81)), energies
    )


def test_the_detectors_have_their_cells():
    for settings, cells, volume in ((Clusters(), 4375, 36 * 36 * 200), (TwoShowers(), 2102, 30 * 30 * 200)):
        table = Detector(settings).cells
        assert (len(table), (table[:, 3] ** 2 * table[:, 4]).sum(dtype=float)) == (cells, volume)


@needs_shared
def test_the_two_shower_cells_are_those_of_the_shared_files():
    assert np.array_equal(Detector(TwoShowers()).cells, np.load(SHARED / "data/pions_train.npz")["cells"])


def test_a_shower_lands_in_all_orientations_and_shifts_and_leaks_outside():
    detector = Detector(Clusters(spread=0.75, layers=[{"count": 2, "depth": 5, "fine": 1, "coarse": 1}]))
    shower = detector.project(shower_of((7.6, 3.1, 6.5, 1), (7.6, 3.1, 8.5, 2), (25, 0, 1, 5), (0, 0, 11, 5)))
    random, landed = np.random.default_rng(0), set()
    for _ in range(1000):
        energies = detector.place([shower], random)
        assert energies.sum() == energies.max() == 3
        landed.add(tuple(detector.cells[energies.argmax(), :3].tolist()))
    turned = {(s * a, t * b) for a, b in ((7.5, 3), (3, 7.5)) for s in (1, -1) for t in (1, -1)}
    assert landed == {(x + i, y + j, 7.5) for x, y in turned for i in (-0.375, 0.375) for j in (-0.375, 0.375)}


def test_a_cluster_is_the_hottest_cells_near_the_hottest():
    settings = Clusters(capacity=3)
    detector = Detector(settings)
    energies = np.zeros(4375)
    cells = {
        (1.125, 1.125, 2.5): 9,
        (5.625, 7.875, 2.5): 8,
        (7.5, 7.5, 28.5): 7,
        (-2.25, 2.25, 0.5): 1,
        (1.5, 4.5, 28.5): 2,
    }
    for place, energy in {**cells, (3.375, 1.125, 2.5): 0.5, (1.125, 1.125, 3.5): 0.11}.items():
        energies[(detector.cells[:, :3] == place).all(axis=1)] = energy
    expected = [[0, 0, 2.975, 9], [0.375, 3.375, 31.975, 2], [-3.375, 1.125, 0.975, 1]]
    np.testing.assert_allclose(cluster(detector, energies, settings), expected, rtol=1e-6)
    assert len(cluster(detector, energies, Clusters())) == 4
    assert cluster(detector, energies * 0, settings).shape == (0, 4)


def test_clusters_keep_their_truth_and_get_their_pile_up():
    showers = [("e-", 10.0, shower_of((0, 0, 3, 1000))), ("pi+", 20.0, shower_of((0, 0, 90, 2000)))]
    arrays = make_clusters(Clusters(radius=99), showers, [shower_of((0, 0, 0, 1))], 5, [70, 71], 401, seed=0)
    assert arrays["shower"].tolist() == [70, 71] * 200 + [70]
    assert np.array_equal(arrays["is_pion"], arrays["shower"] - 70)
    assert np.array_equal(arrays["hits"][:, 0, 3], 100 * arrays["energy"])
    pile_up = arrays["hits"][:, 1:, 3].sum(axis=1)
    assert (pile_up.mean(), pile_up.var()) == pytest.approx((5, 5), rel=0.2)


def test_two_showers_share_each_cell():
    energies = np.array([1.0, 2.0, 4.0])
    showers = [shower_of((0, 0, 5, energy), (0, 0, 150, 0.0005)) for energy in energies]
    arrays = make_two_showers(TwoShowers(spread=0), showers, range(3), 50, seed=0)
    deposits = arrays["hits"][..., :1] * arrays["fractions"]
    np.testing.assert_allclose(deposits.sum(axis=1), energies[arrays["shower"]], rtol=1e-6)
    assert (arrays["shower"][:, 0] != arrays["shower"][:, 1]).all()
    np.testing.assert_allclose(arrays["fractions"].sum(axis=2), arrays["hits"][..., 0] > 0, rtol=1e-6)


def test_single_pions_are_placements_of_their_showers():
    showers = [shower_of((0, 0, 5, energy), (0, 0, 150, 0.0005)) for energy in (1.0, 2.0)]
    arrays = make_pions(TwoShowers(), showers, [7, 8], 40, seed=0)
    assert arrays["deposits"].sum(axis=1).tolist() == (arrays["shower"] - 6).tolist() == [1, 2] * 20
    assert len(np.unique(arrays["deposits"].argmax(axis=1))) > 10


def test_pile_up_follows_the_usual_landau_distribution():
    grid = np.linspace(-1, 1, 2001)
    assert grid[LANDAU.pdf(grid).argmax()] == pytest.approx(-0.2228, abs=1e-3)
    source = SoftParticles(1 / 3, 0.6, 0.5, 20, seed=0)
    particles = [particle for number in range(10) for particle in source.particles(number)]
    energies = np.array([particle.energy for particle in particles])
    draws = (LANDAU.rvs(200_000, random_state=0) + 0.6) * 0.5
    draws = draws[draws < 20]
    assert 0 < energies.min() < energies.max() < 20
    assert energies.mean() * source.share_with_energy == pytest.approx(draws.clip(0).mean(), rel=0.03)
    assert np.mean([particle.name == PHOTON for particle in particles]) == pytest.approx(1 / 3, abs=0.05)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("energies: [100, 10]", "lowest, then the highest"),
        ("width: 35", "whole number of 1.5 cm"),
        ("width: 90", "within the block"),
        ("layers: [{count: 1, depth: 1, fine: 5, coarse: 6}]", "5 voxels do not fill"),
        ("layers: [{count: 300, depth: 1, fine: 3, coarse: 6}]", "deeper than the block"),
        ("layers: [{count: 3, depth: 1.5, fine: 3, coarse: 6}]", "whole number of 1 cm"),
        ("block: {voxel_width: 0.01}", "more than"),
        ("block: {material: 'G4_W; ls'}", "block.material"),
        ("pileup: {mean: 3}", "pileup: unknown setting"),
    ],
)
def test_bad_settings_name_their_cause(text, message, tmp_path):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_settings(Clusters, tmp_path / "settings.yaml")


@pytest.mark.parametrize(("showers", "events", "seed"), [(1, 5, 0), (5, 0, 0), (5, 10**7, 0), (5, 5, -1)])
def test_bad_sizes_are_refused_before_geant4_is_needed(showers, events, seed, tmp_path):
    with pytest.raises(ConfigError, match="must be from"):
        simulate(TwoShowers(), showers, events, seed, tmp_path)


@needs_shared
def test_the_embedded_sample_is_like_the_independent_one():
    ours, theirs = (summary(folder / "clusters_train.npz") for folder in (SAMPLES, SHARED / "data"))
    for particle, measured in ours.items():
        for name, figure in measured.items():
            assert figure.value == pytest.approx(theirs[particle][name].value, rel=0.04)
