"""The example of docs/jets.md, at a small size."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from garnet_edge.runs.folder import RunFolder
from garnet_edge.runs.verify import current_verification
from tests.examples import write_config
from tests.pages import ROOT, examples, run_example

pytest.importorskip("pythia8mc")

EXAMPLE, PAGE = ROOT / "examples/jets", ROOT / "docs/jets.md"
PER_CLASS = 400


@pytest.fixture(scope="module")
def jets(tmp_path_factory):
    folder, (_, script, *arguments) = tmp_path_factory.mktemp("jets"), examples(PAGE)[0].text.split()
    subprocess.run([sys.executable, ROOT / script, *arguments, f"--per-class={PER_CLASS}"], cwd=folder, check=True)
    return folder / "runs/jets.npz"


def test_the_classes_share_a_spectrum_and_no_collision(jets):
    arrays = np.load(jets)
    is_top, showers = arrays["is_top"], arrays["shower"]
    top, qcd = (np.histogram(arrays["pt"][rows], 10, (550, 650))[0] for rows in (is_top, ~is_top))
    assert top.sum() == PER_CLASS
    assert np.array_equal(top, qcd)
    assert np.unique(showers, return_counts=True)[1].max() == 2
    assert not set(showers[is_top]) & set(showers[~is_top])


def test_the_features_add_up_to_the_jet(jets):
    arrays = np.load(jets)
    eta, phi, log_share = arrays["hits"].transpose(2, 0, 1)
    pt = np.exp(log_share) * arrays["pt"][:, None] * (np.arange(eta.shape[1]) < arrays["n_hits"][:, None])
    energy, *momentum = (pt * np.array([np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta)])).sum(axis=2)
    mass = np.sqrt(np.maximum(energy**2 - np.square(momentum).sum(axis=0), 0))
    assert np.abs(phi).max() < 1
    whole = arrays["n_hits"] < eta.shape[1]
    assert whole.any()
    assert np.allclose(momentum[0][whole], arrays["pt"][whole])
    assert np.allclose(momentum[1][whole], 0, atol=1e-3)
    # Below the top's 173 GeV, since the softest particles are left out.
    assert 130 < np.median(mass[arrays["is_top"]]) < 173


def test_the_tagger_learns_and_its_firmware_is_exact(jets, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, folder = YAML(typ="safe").load(EXAMPLE / "config.yaml"), Path("examples/jets")
    config["training"]["test_share"] = 0.3
    config["training"]["float"]["epochs"] = 30
    config["training"]["quantized"]["epochs"] = 2
    config["hardware"] = {"lanes": 1}
    folder.mkdir(parents=True)
    write_config(folder, config)
    shutil.copytree(jets.parent, "runs")
    for example in examples(PAGE)[1:]:
        run_example(example, cli)
    verification = current_verification(RunFolder.open(Path("runs/jets")))
    assert verification.proof.events > PER_CLASS / 2
    assert (verification.proof.bits_differing, verification.differences) == (0, [])
    assert verification.physics["firmware"]["is_top"]["auc"].value > 0.75
