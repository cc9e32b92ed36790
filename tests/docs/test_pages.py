"""The docs' examples run, and their links lead somewhere.

Commands run as they are written, but for their sizes, and with small models and samples behind the presets' names.
"""

import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import awkward as ak
import keras
import numpy as np
import pytest
import uproot

from garnet_edge import config
from garnet_edge.budget.planning import plan_target
from garnet_edge.config import Config, ImportSettings, RunSettings
from garnet_edge.data import splits
from garnet_edge.layers import GlobalPool, Hits
from garnet_edge.runs import verify
from garnet_edge.runs.convert import ensure_firmware
from garnet_edge.search.space import choices_of
from garnet_edge.settings import load_settings
from garnet_edge.simulation.settings import Clusters
from tests.cluster import cluster_in
from tests.examples import ONE_EPOCH, event_arrays, pooling_config, write_config, write_events
from tests.models.keras2_files import keras2_files
from tests.pages import PAGES, ROOT, examples, run_example
from tests.vendor.stand_ins import Tools

NEEDS = {"simulate ": "geant4-config", "garnet-edge build": "tclsh", "vitis-run": "tclsh"}
ADDRESS = "tcp://HOST:8786"


def small_presets(smallest_run, monkeypatch):
    for name in config.preset_names():
        shutil.copytree(smallest_run.path, f"presets/{name}")
    model = {"capacity": 2102, "layers": [{"type": "batch_norm"}], "outputs": {"fractions": {"task": "fractions"}}}
    write_config(Path("presets/garnet-paper"), {"model": model, "training": ONE_EPOCH, "hardware": {"lanes": 1}})
    for part in ("train", "test"):
        np.savez(f"presets/clusters_{part}.npz", **event_arrays(100))
    monkeypatch.setattr(config, "PRESETS", Path("presets").absolute())
    monkeypatch.setattr(splits, "SAMPLES", Path("presets").absolute())


def users_files():
    arrays = event_arrays(100)
    real = np.arange(12) < arrays["n_hits"][:, None]
    columns = dict(zip("xyz", (ak.unflatten(x, arrays["n_hits"]) for x in arrays["hits"][real].T), strict=True))
    for name in ("hits", "more", "events"):
        with uproot.recreate(f"{name}.root") as file:
            file["Events"] = columns | {"is_pion": arrays["is_pion"]}
    write_events(Path())
    write_config(Path(), pooling_config()).rename("mine.yaml")

    for name, more in (("clusters", "pile_up: {showers: 10}"), ("two-showers", ""), ("pions", "")):
        Path(f"{name}.yaml").write_text(f"energies: [2, 4]\n{more}")

    inputs = [keras.Input((12, 3)), keras.Input((), dtype="int32")]
    keras.Model(inputs, keras.layers.Dense(1)(GlobalPool()(Hits()(inputs)))).save("mine.keras")
    Path("settings.yaml").write_text("data: {features: [x, y, z]}\nhardware: {lanes: 1}")
    for file, ending in zip(keras2_files(Path()), (".json", "_weights.h5"), strict=True):
        file.rename(f"garnet_1layer{ending}")
    np.savetxt("garnet_1layer_input.dat", np.column_stack([arrays["hits"][:, :3, 0], np.full(100, 3)]))


@pytest.mark.parametrize(
    "page",
    [it for it in PAGES if it.name != "jets.md" and any(language != "yaml" for language, _ in examples(it))],
    ids=lambda page: page.name,
)
def test_commands_and_programs_run(page, tmp_path, monkeypatch, cli, smallest_run):
    commands = "\n".join(text for language, text in examples(page) if language == "shell")
    if missing := [tool for word, tool in NEEDS.items() if word in commands and not shutil.which(tool)]:
        pytest.skip(f"{missing[0]} is not installed")
    monkeypatch.chdir(tmp_path)
    small_presets(smallest_run, monkeypatch)
    users_files()
    ensure_firmware(smallest_run)
    shutil.copytree(smallest_run.path, "DIR")
    if page.name not in ("README.md", "verilog.md"):  # Verilator takes most of the time.
        monkeypatch.setattr(verify, "look_for", lambda _: None)
    Tools(tmp_path / "tools", monkeypatch)
    if page.name == "firmware.md":
        monkeypatch.chdir("DIR/hls")
    with ExitStack() as stack:
        address = stack.enter_context(cluster_in(tmp_path / "cluster")).address if ADDRESS in commands else ""
        for example in examples(page):
            text = re.sub(r"^garnet-edge simulate (\S+)", r"\g<0> --settings \1.yaml", example.text)
            run_example(example._replace(text=text.replace(ADDRESS, address)), cli)


def test_settings_are_valid(tmp_path):
    def read(page, kind):
        (text,) = (text for language, text in examples(ROOT / f"docs/{page}.md") if language == "yaml")
        (tmp_path / page).write_text(text)
        return load_settings(kind, tmp_path / page)

    with_yaml = {page.stem for page in PAGES if any(language == "yaml" for language, _ in examples(page))}
    assert with_yaml == {"budget", "config", "data", "folding", "importing", "search", "simulation"}
    assert len(read("config", Config).model.layers) == 5
    budgeted = read("budget", Config)
    assert plan_target(budgeted, splits.load_splits(budgeted, None).training).lanes == 16
    assert all(read(page, ImportSettings).data.targets for page in ("data", "importing"))
    assert read("folding", RunSettings).hardware.fold == 32
    assert len(choices_of(read("search", Config))) == 5
    assert read("simulation", Clusters) == Clusters()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / (target or page.name)).read_text()
        headings = [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in re.findall(r"(?m)^#+ (.*)", text)]
        assert not anchor or anchor in headings
